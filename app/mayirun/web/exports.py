"""Routes for exporting and importing a chat."""

from flask import Blueprint

routes = Blueprint("exports", __name__)
