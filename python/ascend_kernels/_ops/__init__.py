"""One module for each operator. It declares a record (see _calls/record.py), and registers it on import."""
