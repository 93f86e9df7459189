"""Files to records: formats, layouts, column names, cells and times."""
