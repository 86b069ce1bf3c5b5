"""The web app: routes, the socket, access rules and rendering."""
