"""Makes a run's HTML harmless: for the page itself, and for a frame."""

import nh3
from markupsafe import Markup

_TAGS = (
    "a b blockquote br caption code dd del details div dl dt em h1 h2 h3 h4 h5 h6 hr i li ol p pre s small span "
    "strong sub summary sup table tbody td tfoot th thead tr u ul"
)
_ATTRIBUTES = {"*": set(), "a": {"href"}, "td": {"colspan", "rowspan"}, "th": {"colspan", "rowspan"}}
_FRAME_TAGS = (
    "article aside col colgroup figcaption figure footer header img input label main mark nav section style "
    "circle ellipse g line path polygon polyline rect svg text tspan"
)
_FRAME_ATTRIBUTES = (
    "align alt border checked class colspan for height id open rowspan src style title type width "
    "cx cy d fill font-size opacity points r rx ry stroke stroke-width text-anchor transform viewBox x x1 x2 y y1 y2"
)


def sanitised(html: str) -> Markup:
    """Text and tables, but no classes, ids, styles, forms or images to imitate the app with."""
    return Markup(
        nh3.clean(
            html,
            tags=set(_TAGS.split()),
            attributes=_ATTRIBUTES,
            url_schemes={"http", "https"},
            url_relative="deny",
            set_tag_attribute_values={"a": {"target": "_blank"}},
        )
    )


def without_script(html: str) -> str:
    """It keeps its looks, but has nothing that runs, and names no address."""
    return nh3.clean(
        html,
        tags={*_TAGS.split(), *_FRAME_TAGS.split()},
        clean_content_tags={"script", "title"},
        attributes={"*": set(_FRAME_ATTRIBUTES.split())},
        url_schemes={"data"},
        url_relative="deny",
    )
