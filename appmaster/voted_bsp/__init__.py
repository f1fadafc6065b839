"""The master of a voted BSP job: the recovery core, once for each replica, under the voter."""
