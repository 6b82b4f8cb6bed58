"""The plain records that cross between the coordinator and its workers."""
