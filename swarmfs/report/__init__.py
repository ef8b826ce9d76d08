"""What a selection is handed on as: terminal text, a JSON result, tables and a page."""
