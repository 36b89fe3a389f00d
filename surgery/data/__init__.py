"""Users' files as model inputs: tables, images and arrays."""
