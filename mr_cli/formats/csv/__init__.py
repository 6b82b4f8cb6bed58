"""Tables of text: CSV and its like, and the sheets of workbooks."""
