"""Routes for the owner's Share page: invitations, guests, and who approves."""

from flask import Blueprint, Response, g, render_template, request

from mayirun.errors import Refusal
from mayirun.store.owner import OWNER
from mayirun.web import share_links
from mayirun.web.auth.access import owner_only
from mayirun.web.context import accepted, connections, macros, reloaded, services
from mayirun.web.render.sidebar import sidebar_values

routes = Blueprint("share", __name__, url_prefix="/share")


def _guests() -> str:
    everyone = services().guests.people.everyone()
    return str(
        macros("people.html").guests([one for one in everyone if one.id != OWNER], connections().pages())
    )


@routes.get("")
@owner_only
def page() -> str:
    people = services().guests.people
    return render_template(
        "share.html",
        addresses=share_links.shared_urls(),
        address=share_links.for_others(""),
        invitations=[one for one in people.credentials(OWNER, "invitation") if one.is_valid],
        guests=_guests(),
        guests_approve=people.guests_approve(),
        confined=services().executor.sandbox.confined,
        **sidebar_values("share"),
    )


@routes.get("/guests")
@owner_only
def guests() -> str:
    return _guests()


def invite_from_form(label: str, project: str | None = None) -> None:
    places, hours = request.form.get("places", type=int), request.form.get("hours", type=float)
    if places is None or hours is None:
        raise Refusal("Say how many people the invitation is for, and how long it lasts.")
    services().guests.invite(label, places, hours, project)


@routes.post("/invitations")
@owner_only
def invite() -> Response:
    invite_from_form(request.form.get("label", ""))
    return reloaded()


@routes.post("/invitations/<number:invitation>/revoke")
@owner_only
def revoke(invitation: int) -> Response:
    services().guests.people.revoke(g.user, invitation)
    return reloaded()


@routes.post("/approvals")
@owner_only
def choose_approver() -> Response:
    services().guests.let_guests_approve(request.form.get("approver") == "guests")
    return accepted()


@routes.post("/guests/<number:person>/remove")
@owner_only
def remove(person: int) -> Response:
    services().guests.remove(person, lambda: connections().recheck(person))
    return reloaded()


@routes.post("/guests/<number:person>/link")
@owner_only
def readmit(person: int) -> str:
    """For a guest who lost their sign-in, or who was removed."""
    guests = services().guests
    guest = guests.guest(person)
    guests.people.readmit(person)
    link = share_links.for_others(f"/join/{guests.device_link(person)}")
    return str(macros("people.html").device_link(link, guest.name))


@routes.post("/guests/<number:person>/erase")
@owner_only
def erase(person: int) -> Response:
    services().guests.erase(person)
    return reloaded()
