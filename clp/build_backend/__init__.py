"""The build back end, which build tools import by path, without `clp`."""
