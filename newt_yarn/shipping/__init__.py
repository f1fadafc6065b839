"""Getting the user's code and objects from the client to the containers."""
