"""A frozen, pretrained model that turns a text or a picture into one vector."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from inspect import signature
from threading import Lock
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor

from fpin_core.base.errors import FpinError, listed
from fpin_core.base.machine import is_quick_in_bfloat16
from fpin_core.config.groups import DataSettings
from fpin_core.data.encoding.hub import config_in, locate, own_size
from fpin_core.data.readers.images import in_8_bits

LONGEST_TEXT = 512  # tokens; the rest is cut off
_SAFE: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}


class Encoder:
    """`kind` is "text" or "picture". Several threads may use it at once.

    sentence-transformers pools a text, and the model's own processor prepares a picture. A run of
    `data-version` 1 was trained on plainer vectors, and goes on getting those.
    """

    def __init__(self, settings: DataSettings, kind: str, device: torch.device) -> None:
        self.name, self.folder, self.device = settings.encoder, locate(settings), device
        precision = settings.encoder_precision
        self.size = settings.image_size
        self._tokenizing = Lock()
        halved = is_quick_in_bfloat16(device) if precision == "auto" else precision == "bfloat16"
        self.dtype = torch.bfloat16 if halved else torch.float32
        self._is_plain = settings.data_version == 1
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        options: dict[str, Any] = {"use_safetensors": True, "dtype": self.dtype}
        with self._explained("cannot be loaded"):
            whole, loading = transformers.AutoModel.from_pretrained(
                self.folder, output_loading_info=True, **options, **_SAFE
            )
        if random := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise FpinError(f"The encoder {self.name} has no weights for {listed(random, 3)}.")
        model = getattr(whole, "text_model" if kind == "text" else "vision_model", whole)
        self.model: Any = (model.get_encoder() if whole.config.is_encoder_decoder else model).to(
            device
        )
        self._takes = signature(self.model.forward).parameters
        if ("input_ids" if kind == "text" else "pixel_values") not in self._takes:
            raise FpinError(f"The encoder {self.name} does not read {kind}s. Choose one that does.")
        self.prompt, self.processor = "", None
        with self._explained("cannot be loaded"):
            if kind == "text":
                self._load_for_text(settings.encoder_prompt, options)
            else:
                self._load_for_pictures(whole)

    def _load_for_text(self, prompt: str, options: dict[str, Any]) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder, **_SAFE)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_tokens):
            raise FpinError(f"The encoder {self.name} lacks its tokenizer's files.")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        stated = (
            config_in(self.folder, "sentence_bert_config.json").get("max_seq_length")
            or LONGEST_TEXT
        )
        self.longest = int(min(stated, self.tokenizer.model_max_length, LONGEST_TEXT))
        if self._is_plain:
            return
        from sentence_transformers import SentenceTransformer

        if any(
            not m["type"].startswith("sentence_transformers.")
            for m in config_in(self.folder, "modules.json")
        ):
            raise ValueError("trust_remote_code")
        pad = {"pad_token": self.tokenizer.pad_token}
        self.model = SentenceTransformer(
            str(self.folder),
            device=str(self.device),
            model_kwargs=options,
            processor_kwargs=pad,
            **_SAFE,
        ).eval()
        self.model.max_seq_length = self.longest = min(
            self.model.max_seq_length or self.longest, self.longest
        )
        self.prompt = prompt or self.model.prompts.get(self.model.default_prompt_name) or ""
        sample = self.model.preprocess(["a"], prompt=self.prompt or None)
        self._about_texts = {
            name: value for name, value in sample.items() if not torch.is_tensor(value)
        }

    def _load_for_pictures(self, whole: Any) -> None:
        """For an export, the processor's scaling of colours is read off four plain pictures."""
        names = [name for name, _ in self.model.named_parameters()]
        self._has_token = any(name.endswith(("cls_token", "class_embedding")) for name in names)
        if hasattr(whole, "get_image_features") and not self._is_plain:
            self.model = whole.to(self.device)
        colours = 255 * np.eye(4, 3, -1, np.uint8)
        if not self._is_plain and any(self.folder.glob("*processor_config.json")):
            self.processor = processor = transformers.AutoImageProcessor.from_pretrained(
                self.folder, **_SAFE
            )
            for name in ("size", "crop_size") * (self.size != own_size(self.folder)):
                sides = dict(getattr(processor, name, None) or {})
                ratio = self.size / own_size(self.folder)
                setattr(
                    processor, name, {k: round(v * ratio) for k, v in sides.items() if v} or None
                )
            scaled = self._prepared([np.tile(each, (8, 8, 1)) for each in colours]).mean((2, 3))
        else:
            config = config_in(self.folder, "preprocessor_config.json") or config_in(
                self.folder, "config.json"
            ).get("pretrained_cfg", {})
            mean, std = (
                np.array(config.get(f"image_{n}", config.get(n, 0.5))) for n in ("mean", "std")
            )
            scaled = torch.tensor((colours / 255 - mean) / std, dtype=torch.float32)
        self._black = scaled[0].to(self.device)
        self._colours = ((scaled[1:] - scaled[0]) / 255).to(self.device)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        with self._explained("cannot read these texts"), torch.inference_mode():
            with self._tokenizing:
                cut = {"padding": True, "truncation": True, "max_length": self.longest}
                tokens = (
                    self.tokenizer([*texts], return_tensors="pt", **cut)
                    if self._is_plain
                    else self.model.preprocess([*texts], prompt=self.prompt or None)
                )
            ids, mask = (tokens[name].to(self.device) for name in ("input_ids", "attention_mask"))
            return np.asarray(self.of_tokens(ids, mask).cpu())

    def of_tokens(self, ids: Tensor, mask: Tensor) -> Tensor:
        tokens = {"input_ids": ids, "attention_mask": mask}
        if not self._is_plain:
            pooled: Tensor = self.model(self._about_texts | tokens)["sentence_embedding"]
            return pooled.float()
        states: Tensor = self.model(**tokens).last_hidden_state.float()
        if config_in(self.folder, "1_Pooling/config.json").get("pooling_mode_cls_token"):
            return states[:, 0]
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)

    def unread_and_cut(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Which texts are mostly unknown to the vocabulary, and which are longer than it reads."""
        found = self.tokenizer(
            [self.prompt + text for text in texts], return_offsets_mapping=True, verbose=False
        )
        unread = []
        for ids, spans in zip(found["input_ids"], found["offset_mapping"], strict=True):
            lengths = [end - start for start, end in spans if start >= len(self.prompt.strip())]
            unknown = sum(
                end - start
                for (start, end), n in zip(spans, ids, strict=True)
                if n == self.tokenizer.unk_token_id
            )
            unread.append(2 * unknown > sum(lengths))
        return np.array(unread), np.array([len(ids) > self.longest for ids in found["input_ids"]])

    def pictures(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        with self._explained(f"cannot take an image-size of {self.size}"), torch.inference_mode():
            if self.processor:
                return np.asarray(self._pooled(self._prepared(pictures)).cpu())
            fitted = [in_8_bits(each).convert("RGB").resize((self.size,) * 2) for each in pictures]
            return np.asarray(self.of_pixels(torch.from_numpy(np.array(fitted))).cpu())

    def of_pixels(self, pixels: Tensor) -> Tensor:
        """Of pictures that have the model's size already."""
        return self._pooled(
            (pixels.to(self.device).float() @ self._colours + self._black).permute(0, 3, 1, 2)
        )

    def _prepared(self, pictures: Sequence[np.ndarray]) -> Tensor:
        assert self.processor
        prepared: Tensor = self.processor(
            [in_8_bits(each).convert("RGB") for each in pictures], return_tensors="pt"
        ).pixel_values
        return prepared

    def _pooled(self, batch: Tensor) -> Tensor:
        """The model's own features, or else its class token, or else the mean over the picture."""
        given: dict[str, Any] = {"pixel_values": batch.to(self.device, self.dtype)}
        given |= {name: True for name in ["interpolate_pos_encoding"] if name in self._takes}
        if hasattr(self.model, "get_image_features"):
            return torch.as_tensor(self.model.get_image_features(**given).pooler_output).float()
        states: Tensor = self.model(**given).last_hidden_state.float()
        if states.ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if self._has_token else states.mean(1)

    @contextmanager
    def _explained(self, fault: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
            reason = " ".join(str(error).split())[:200]
            if "trust_remote_code" in str(error):
                reason = "it needs code of its own, and fpin runs none."
            raise FpinError(f"The encoder {self.name} {fault}: {reason}") from None
