"""The master of a BSP job. All but `storage` is pure: no socket, file, clock or random source."""
