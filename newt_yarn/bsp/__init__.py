"""The BSP model: what programs are written against, and what ranks, master and client share."""
