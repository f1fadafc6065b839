"""The master of a BSP job. All but `storage` and `role` is pure: no socket, file, clock or random source."""
