"""The models in use: the shipped ones, with the user's added or in their place."""

from collections.abc import Sequence
from pathlib import Path

from deadpan.bundle import MANIFEST, MODELS, Bundle, read_manifest
from deadpan.errors import SetupError, first_line
from deadpan.model import Device, HistoryModel, NgramModel, TextModel, Transformer
from deadpan.schema import ENGLISH, UNDETERMINED

_HISTORY = "author history"


class Lineup:
    def __init__(self, folders: Sequence[Path], device: Device, batch_tokens: int | None) -> None:
        self.by_language: dict[str, TextModel] = {}
        self.recognisers: dict[str, NgramModel] = {}
        self.history: HistoryModel | None = None
        self._own = [Bundle.open(folder) for folder in folders]
        roles = [_role(bundle) for bundle in self._own]
        if twice := next((role for role in roles if roles.count(role) > 1), None):
            raise SetupError(f"Two bundles are for {twice}: give --model once for each language")

        shipped = [
            Bundle(p.parent, read_manifest(p.parent)) for p in sorted(MODELS.glob(f"*/{MANIFEST}"))
        ]
        # A replaced n-gram model still recognises its language for a successor that cannot.
        kept = [b for b in shipped if _role(b) not in roles or b.manifest.kind == "ngrams"]
        for bundle in [*(Bundle.open(b.path) for b in kept), *self._own]:
            try:
                self._load(bundle, device, batch_tokens)
            except SetupError:
                raise
            except Exception as error:  # neither library has a base class for its errors
                raise SetupError(f"{bundle.path} does not run: {first_line(error)}") from error
        self.by_language.pop(UNDETERMINED, None)  # that model only recognises
        english = self.by_language.get(ENGLISH)
        if not isinstance(english, Transformer):
            raise SetupError("The model for English must be a transformer")
        self.english = english
        self.transformers = [m for m in self.by_language.values() if isinstance(m, Transformer)]

    def chosen(self, language: str | None = None) -> TextModel:
        """The model for a language; by default, the first that the user gave, or else English."""
        given = [b.manifest.language for b in self._own if b.manifest.kind != "history"]
        language = language or next(iter(given), ENGLISH)
        if language not in self.by_language:
            raise SetupError(f"There is no model for the language {language}")
        return self.by_language[language]

    def _load(self, bundle: Bundle, device: Device, batch_tokens: int | None) -> None:
        language = bundle.manifest.language
        match bundle.manifest.kind:
            case "transformer":
                self.by_language[language] = Transformer(bundle, device, batch_tokens)
            case "ngrams":
                self.by_language[language] = model = NgramModel(bundle)
                if bundle.manifest.outputs.language is not None:
                    self.recognisers[language] = model
            case "history":
                self.history = HistoryModel(bundle)


def _role(bundle: Bundle) -> str:
    return _HISTORY if bundle.manifest.kind == "history" else bundle.manifest.language
