"""Distributed solving of Parquet data sets on Dask workers."""
