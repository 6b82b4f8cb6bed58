"""Excel workbooks, whose sheets are turned into text and then read as CSV is."""
