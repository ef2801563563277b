"""Rebuild a torchvision or timm classifier from its weights, and say what they leave open."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import timm
from torch import nn

from gap_edge.errors import InputError
from gap_edge.importers import contents, look_alikes, recognising, statements
from gap_edge.importers.foreign import ONE_OUTPUT, WRITE_MODEL_PY, Foreign, Settings, for_channels
from gap_edge.importers.matching import Match
from gap_edge.importers.outline import Variant, first_convolution


def rebuild(checkpoint: object, arch: str | None, settings: Settings) -> Foreign:
    weights, arguments = contents.own_weights(checkpoint), statements.arguments(checkpoint)
    variant = Variant.of(arguments, statements.size(arguments) or settings.get("size"))
    stated = recognising.as_stated(statements.architectures(checkpoint), variant, weights.tensors)
    if arch is not None:
        matches = [recognising.as_named(arch, variant, weights.tensors)]
        _check_agreement(matches[0], stated or look_alikes.twins(matches[0], weights.modules)[0])
    else:
        matches = [stated] if stated else recognising.recognise(variant, weights.tensors)
    ignored = matches[0].ignored
    contents.check_values({key: t for key, t in weights.tensors.items() if key not in ignored})
    notes = weights.notes + [
        f"Left out {contents.some(ignored)}, as serving training alone." for _ in ignored[:1]
    ]
    rare: list[Match] = []
    if arch is None and stated is None:
        matches, rare = _with_twins(matches, weights.modules, arguments)
        notes.append(f"Recognised {' or '.join(str(found.architecture) for found in matches)}.")

    first, *equals = (
        replace(each, notes=notes, class_names=statements.classes(checkpoint, each.classes))
        for found in matches
        for each in _Builder(found, arguments, rare).readings()
    )
    assert matches[0].head is not None
    doubt = None
    if open_point := matches[0].head.doubt():
        doubt = f"The checkpoint {open_point}. {WRITE_MODEL_PY}"
    elif equals:
        doubt = (
            "The checkpoint fits several architectures, which differ in what they compute or in "
            f"their preprocessing. Say which it is with {recognising.choices(matches)}."
        )
    return replace(first, doubt=doubt, equals=equals)


def _check_agreement(named: Match, stated: Match) -> None:
    if len({found.architecture.name.partition(".")[0] for found in (named, stated)}) > 1:
        raise InputError(
            f"The checkpoint was saved from a {stated.architecture}, not a {named.architecture}. "
            "Leave out --arch."
        )


def _with_twins(
    matches: list[Match], modules: frozenset[str], arguments: Mapping[Any, Any]
) -> tuple[list[Match], list[Match]]:
    """The likely architectures, and the rare ones that nothing in the checkpoint speaks for."""
    likely: list[Match] = []
    rare: list[Match] = []
    for found in matches:
        usual, *others = look_alikes.twins(found, modules)
        likely.append(usual)
        plain = _Builder(usual, arguments, []).readings()[0] if others else None
        for twin in others:
            model = _Builder(twin, arguments, []).readings()[0].model
            favoured = plain and look_alikes.statistics_favour(
                model, plain.model, plain.preprocessing
            )
            (likely if favoured or usual is not found else rare).append(twin)
    return likely, rare


@dataclass(frozen=True)
class _Builder:
    found: Match
    arguments: Mapping[Any, Any]
    rare: list[Match]

    def readings(self) -> list[Foreign]:
        """The model with each head that its tensors may mean."""
        assert self.found.head is not None
        body, heads = self._body(), self.found.head.readings()
        several = len(heads) > 1
        return [
            self._foreign(body, head, f" with a head of {layers}" if several else "")
            for layers, head in heads.items()
        ]

    def _body(self) -> nn.Module:
        found = self.found
        model = found.variant.build(found.architecture, classes=2)
        model.set_submodule(found.head_site, nn.Identity())
        if name := first_convolution(model):
            first: Any = model.get_submodule(name)
            first.in_channels = found.channels
            first.weight = nn.Parameter(found.body[f"{name}.weight"].float())
        # The match has shown that the body fills every key but the head's and the step counters.
        model.load_state_dict(model.state_dict() | found.body)
        return model.eval()

    def _foreign(self, body: nn.Module, head: nn.Module, manner: str) -> Foreign:
        found, architecture = self.found, self.found.architecture
        assert found.head is not None
        last = head
        if architecture.name.startswith("convnext") and found.head_site == "classifier":
            last = nn.Sequential(nn.Flatten(), head)  # this one classifier is given feature maps
        config = architecture.library == "timm" and timm.get_pretrained_cfg(architecture.name)
        preprocessing, stated = statements.preprocessing(
            self.arguments,
            for_channels(architecture.preprocessing(), found.channels),
            config.crop_pct if config else 0.875,
        )
        assumed = [ONE_OUTPUT] if found.head.outputs == 1 else []
        if found.variant.timm_options is None:
            twins = "".join(f", not {twin.architecture}" for twin in self.rare)
            assumed.append(
                f"The model is {architecture}{manner}{twins}, with its usual pooling and "
                "activations otherwise. A state dict does not record those."
            )
        if architecture.name in ("googlenet", "inception_v3"):
            assumed.append("It has transform_input=True, as with torchvision's pretrained weights.")

        def variations() -> list[Foreign]:
            others = [_Builder(twin, self.arguments, []) for twin in self.rare]
            return [other._foreign(other._body(), head, manner) for other in others] + [
                replace(self, rare=[])._foreign(
                    _swapped(body, at, new), head, f"{manner} with {what}"
                )
                for what, at, new in look_alikes.alterations(body)
            ]

        return Foreign(
            _swapped(body, found.head_site, last.eval()),
            str(architecture),
            max(found.head.outputs, 2),
            preprocessing,
            origin=f"{architecture}{manner} as rebuilt from the checkpoint's keys",
            stated=stated | ({"channels"} if found.channels == 1 else set()),
            assumed=assumed,
            variations=variations if found.variant.timm_options is None else list,
            halves=(body, last),
        )


def _swapped(model: nn.Module, name: str, layer: nn.Module) -> nn.Module:
    """The model with one layer replaced. The two share their tensors."""
    shared: dict[int, Any] = {id(t): t for t in (*model.parameters(), *model.buffers())}
    return copy.deepcopy(model, shared | {id(model.get_submodule(name)): layer})
