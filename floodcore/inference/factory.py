"""Create the predictor for a model and a pair."""

from collections.abc import Sequence

from floodcore.geo.window import PixelWindow
from floodcore.inference.baselines import OtsuPredictor, UnSpiderPredictor
from floodcore.inference.cascade import MIN_CASCADE_PIXELS, CascadePredictor
from floodcore.inference.input_cache import InputCache
from floodcore.inference.predictors import NetworkPredictor, PatchPredictor, Predictor
from floodcore.inference.tile_predictors import ContextPredictor, TilePredictor
from floodcore.models import checkpoints
from floodcore.models.architectures import CONTEXT_NETWORK
from floodcore.models.registry import FloodModel
from floodcore.results.classes import threshold_to_percent
from floodcore.scenes.pair import ScenePair

MIN_FIXED_SHAPE_WINDOWS = 30  # from which a graph for one shape saves more time than compiling it takes


def create_predictor(
    model: FloodModel, pair: ScenePair, threshold: float, exact: bool, device: str, windows: Sequence[PixelWindow] = ()
) -> Predictor:
    """Return the predictor of `model` for `pair`. Unless `exact`, it may use half precision or a cascade.

    `windows` are those that it will predict, if known. They affect only its speed.
    """
    architecture = model.architecture
    if architecture.family == "threshold":
        return UnSpiderPredictor(pair) if architecture.name == "unspider" else OtsuPredictor.from_pair(pair)
    checkpoint = model.get_weights_path(pair.bands).read_bytes()
    predictor: NetworkPredictor
    if checkpoints.identify_network(architecture, checkpoint) == CONTEXT_NETWORK:
        predictor = ContextPredictor(CONTEXT_NETWORK, checkpoint, model.name, device, input_cache=InputCache(pair))
    else:
        predictor_class = TilePredictor if architecture.family == "tile" else PatchPredictor
        predictor = predictor_class(architecture, checkpoint, model.name, device)
    if predictor.device.is_gpu and not exact:
        corners = (window.align(predictor.alignment)[:2] for window in pair.overlap_window.sample_windows(128, 4))
        samples = [PixelWindow(top, left, top + 128, left + 128) for top, left in corners]
        predictor = predictor.select_precision(pair, samples, threshold)
    if isinstance(predictor, ContextPredictor) and len(windows) >= MIN_FIXED_SHAPE_WINDOWS:
        predictor.fixed_shape = predictor.expand_window(windows[0]).shape
    if architecture.uses_cascade and not exact and pair.grid.window.size * pair.coverage > MIN_CASCADE_PIXELS:
        predictor = CascadePredictor(architecture, predictor.weights, model.name, device, predictor.use_half_precision)
        predictor.fit(pair, threshold_to_percent(threshold))
    return predictor
