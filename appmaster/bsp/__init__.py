"""The master of a BSP job. The core is `recovery`; all but `storage` and `role` is pure."""
