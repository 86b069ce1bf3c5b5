"""A model as the picker and the Settings page describe it."""

from dataclasses import dataclass

from mayirun.models.servers import ListedModel
from mayirun.web.context import services


@dataclass(frozen=True)
class ModelChoice:
    name: str
    label: str
    abilities: str = ""
    is_remote: bool = False
    destination: str = ""  # Where its requests go, if it is remote.
    thinking: bool | None = None  # None if it cannot think.


def choice_of(listed: ListedModel, thinking: bool | None = None) -> ModelChoice:
    abilities, thinks = [], None
    if info := listed.info:
        profile = services().profiles.build(listed.server, listed.model, info, thinking=thinking)
        doubt = "?" if info.assumed else ""
        abilities += [f"tools{'' if profile.saved.learnt.makes_calls else doubt}"] * (
            profile.style == "native"
        )
        abilities += [f"vision{doubt}"] * profile.vision
        if info.loaded and (info.window or profile.saved.choices.window):
            abilities.append(
                f"{profile.window // 1024}k window" if profile.window >= 1024 else f"{profile.window} window"
            )
        thinks = profile.thinking is not False if profile.can_think else None
    label = " · ".join([*["☁ Remote"] * listed.is_remote, listed.name, *filter(None, [", ".join(abilities)])])
    destination = "the cloud" if listed.server.is_nearby else listed.server.label.partition("/")[0]
    name = services().servers.lasting_name(listed.server, listed.model)
    return ModelChoice(name, label, ", ".join(abilities), listed.is_remote, destination, thinks)
