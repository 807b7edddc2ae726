"""A frozen, pretrained model that turns a text or a picture into one vector."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from inspect import signature
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor

from fpin_core.base.errors import FpinError, listed
from fpin_core.base.machine import is_quick_in_bfloat16
from fpin_core.data.readers.images import in_8_bits

LONGEST_TEXT = 512  # tokens; the rest is cut off
_SAFE: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}


class Encoder:
    """`kind` is "text" or "picture". Several threads may use it at once."""

    def __init__(
        self, name: str, folder: Path, kind: str, device: torch.device, precision: str = "float32"
    ) -> None:
        self.name, self.folder, self.device = name, folder, device
        halved = is_quick_in_bfloat16(device) if precision == "auto" else precision == "bfloat16"
        self.dtype = torch.bfloat16 if halved else torch.float32
        self._config, self._tokenizing = cache(self._read_config), Lock()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with self._explained("cannot be loaded"):
            whole, loading = transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, dtype=self.dtype, output_loading_info=True, **_SAFE
            )
        if random := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise FpinError(f"The encoder {name} has no weights for {listed(random, 3)}.")
        model = getattr(whole, "text_model" if kind == "text" else "vision_model", whole)
        self.model = (model.get_encoder() if whole.config.is_encoder_decoder else model).to(device)
        self._takes = signature(self.model.forward).parameters
        if ("input_ids" if kind == "text" else "pixel_values") not in self._takes:
            raise FpinError(f"The encoder {name} does not read {kind}s. Choose one that does.")

    @cached_property
    def longest(self) -> int:
        stated = self._config("sentence_bert_config.json").get("max_seq_length") or LONGEST_TEXT
        return int(min(stated, self._tokenizer.model_max_length, LONGEST_TEXT))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        with self._explained("cannot read these texts"), torch.inference_mode():
            with self._tokenizing:
                options = {"padding": True, "truncation": True, "max_length": self.longest}
                tokens = self._tokenizer(list(texts), return_tensors="np", **options)
            ids, mask = (torch.from_numpy(tokens[n]) for n in ("input_ids", "attention_mask"))
            return np.asarray(self.of_tokens(ids.to(self.device), mask.to(self.device)).cpu())

    def of_tokens(self, ids: Tensor, mask: Tensor) -> Tensor:
        """The mean over each text's tokens, or the first token if the model was trained so."""
        states: Tensor = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        if self._config("1_Pooling/config.json").get("pooling_mode_cls_token"):
            return states[:, 0]
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)

    def pictures(self, pictures: Sequence[np.ndarray], size: int) -> np.ndarray:
        fitted = [in_8_bits(each).convert("RGB").resize((size, size)) for each in pictures]
        with self._explained(f"cannot take an image-size of {size}"), torch.inference_mode():
            return np.asarray(self.of_pixels(torch.from_numpy(np.array(fitted))).cpu())

    def of_pixels(self, pixels: Tensor) -> Tensor:
        """A transformer's class token, or else the mean over the picture."""
        config = self._config("preprocessor_config.json") or self._config("config.json").get(
            "pretrained_cfg", {}
        )
        stated = (config.get(f"image_{n}", config.get(n, 0.5)) for n in ("mean", "std"))
        mean, std = (torch.tensor(each, dtype=torch.float32, device=self.device) for each in stated)
        scaled = (pixels.to(self.device).float() - 255 * mean) / (255 * std)
        batch = scaled.to(self.dtype).permute(0, 3, 1, 2)
        any_size = (
            {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in self._takes else {}
        )
        states: Tensor = self.model(pixel_values=batch, **any_size).last_hidden_state.float()
        if states.ndim == 4:
            return states.mean((2, 3))
        names = [name for name, _ in self.model.named_parameters()]
        has_token = any(name.endswith(("cls_token", "class_embedding")) for name in names)
        return states[:, 0] if has_token else states.mean(1)

    @cached_property
    def _tokenizer(self) -> Any:
        with self._explained("has no tokenizer"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder, **_SAFE)
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise FpinError(f"The encoder {self.name} lacks its tokenizer's files.")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer

    def _read_config(self, name: str) -> dict[str, Any]:
        file = self.folder / name
        return dict(json.loads(file.read_bytes())) if file.is_file() else {}

    @contextmanager
    def _explained(self, fault: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
            reason = " ".join(str(error).split())[:200]
            if "trust_remote_code" in str(error):
                reason = "it needs code of its own, and fpin runs none."
            raise FpinError(f"The encoder {self.name} {fault}: {reason}") from None
