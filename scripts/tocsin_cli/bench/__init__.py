"""The bench behind `tocsin simulate` and `tocsin report`."""
