"""Text tables and workbooks: their text, layout, cells and numbers."""
