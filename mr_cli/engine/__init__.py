"""The coordinator, which plans runs, hands out tasks and publishes. It never imports a job."""
