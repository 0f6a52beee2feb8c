"""Sessions and windows that are partitioned over the processes of a `ShardPool`."""
