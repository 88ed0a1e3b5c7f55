"""Tables whose cells are read as text: CSV and its kin, and sheets."""
