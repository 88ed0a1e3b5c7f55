"""Files, databases and frames, read as tables. `loading.py` is the way in."""
