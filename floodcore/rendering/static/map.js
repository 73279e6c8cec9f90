// The map of the app and of the HTML export. `floodMap.update` applies only the parts of a state that have changed,
// to avoid flicker. `floodcore/rendering/leaflet.py` builds that state.
window.floodMap ??= {};

// All text is inserted through this function, so that it is never parsed as HTML.
floodMap.createElement = (tag, parent, text = "", properties = {}) =>
  Object.assign(L.DomUtil.create(tag, "", parent), { textContent: text }, properties);

// Create an element over the map that does not propagate click or wheel events to it.
floodMap.createPanel = (map, className, tag = "div") => {
  const panel = L.DomUtil.create(tag, className, map.getContainer());
  L.DomEvent.disableClickPropagation(panel).disableScrollPropagation(panel);
  return panel;
};

{
  const PANES = { world: 190, basemap: 200, after: 210, before: 220, optical: 230, shading: 250, flood: 300, overlays: 310, roads: 350 };
  // In z-order, lowest first. The "area" mask is drawn above them all, and has no toggle.
  const OVERLAYS = ["hidden", "flood", "probability", "depth", "errors", "change", "agreement", "water", "unobserved"];
  const decodeArgument = argument => (typeof argument === "string" ? JSON.parse(atob(argument)) : argument);
  const layersByPane = {};
  let config, controls, shapes, imageOverlays, state = {}, hasUserInteracted = false;

  // Return the placeholder for a tile that fails to load. A blank tile would be read as dry.
  function buildErrorTileUrl() {
    const message = floodMap.createElement("p", null, state.strings.loadFailed).innerHTML;
    return `data:image/svg+xml,${encodeURIComponent(`<svg xmlns="http://www.w3.org/2000/svg" width="256" height="256">
      <rect width="256" height="256" fill="#ddd"/>
      <text x="128" y="128" text-anchor="middle" font-family="sans-serif" font-size="12">${message}</text></svg>`)}`;
  }

  // Replace the layer in `pane` if `key` has changed. The previous layer stays until the new one has loaded.
  function replaceLayer(map, pane, key, createLayer) {
    const previous = layersByPane[pane];
    if (previous?.key === key) return;
    const layer = key ? createLayer().addTo(map) : null;
    layersByPane[pane] = { key, layer };
    if (previous?.layer && layer instanceof L.TileLayer && pane !== "basemap") layer.once("load remove", () => previous.layer.remove());
    else previous?.layer?.remove();
  }

  function setTileLayer(map, pane, url, options) {
    replaceLayer(map, pane, url, () => L.tileLayer(url, { pane, minZoom: -12, maxZoom: 22, ...options }));
  }

  // Show the raster layers `names`, from the server's tiles or from the images embedded in an HTML export.
  function setRasterLayers(map, pane, names, options) {
    if (state.images) {
      const createOverlay = name => L.imageOverlay(state.images[name], config.bounds, { pane, className: "pixelated" });
      return replaceLayer(map, pane, names.join(), () => L.layerGroup(names.map(createOverlay)));
    }
    const url = names.length && state.tiles[pane]?.replace("{layers}", names.join("."));
    setTileLayer(map, pane, url, { bounds: config.bounds, className: "pixelated", ...options });
  }

  function renderLayers(map) {
    if (!state.strings || !map.getSize().y) return; // an iframe may be sized before or after it receives its state
    const { visibleLayers, scene, isSwiping, opacity, basemap } = controls.legend.getSettings();
    const isSceneVisible = pane => scene === pane || (isSwiping && pane === "after");
    setTileLayer(map, "world", state.tiles?.world, { attribution: state.worldCredit, maxZoom: state.worldMaxZoom });
    // OpenStreetMap rejects requests without a referrer. Send only the origin: the full URL grants access to a workspace.
    setTileLayer(map, "basemap", basemap?.url, { attribution: basemap?.credit, maxNativeZoom: 18, referrerPolicy: "origin" });
    for (const pane of ["after", "before", "optical"]) setRasterLayers(map, pane, isSceneVisible(pane) ? [pane] : []);
    const overlays = [...OVERLAYS.filter(name => visibleLayers.has(name)), "area"];
    setRasterLayers(map, "flood", overlays, { errorTileUrl: buildErrorTileUrl() });
    setRasterLayers(map, "roads", visibleLayers.has("roads") ? ["roads"] : [], { errorTileUrl: buildErrorTileUrl() });
    for (const pane of ["flood", "overlays"]) map.getPane(pane).style.opacity = opacity;
    map.getContainer().classList.toggle("dimmed", !isSwiping && opacity > 0.5); // more contrast for labels and overlays
    const sceneCaption = scene === "optical" ? state.legend.opticalCaption : state.strings[`${scene}Only`];
    controls.swipe.update(isSwiping && [sceneCaption, state.strings.swipeMap], state.strings.swipe);
    controls.features.update(state, visibleLayers);
  }

  function fitView(map) {
    map.fitBounds(state.focus?.bounds ?? config.bounds, { animate: false, paddingBottomRight: controls.legend.getPadding() });
  }

  function addFullScreenButton(map) {
    const frame = window.frameElement ?? map.getContainer(), hostDocument = frame.ownerDocument;
    const control = L.control({ position: "topleft" });
    control.onAdd = () => L.DomUtil.create("div", "leaflet-bar");
    const button = floodMap.createElement("button", control.addTo(map).getContainer(), "", { className: "full-screen" });
    L.DomEvent.disableClickPropagation(button);
    // The class alone maximises the map, which is the fallback in browsers without the Fullscreen API.
    button.onclick = () => {
      if (frame.classList.toggle("maximized")) hostDocument.documentElement.requestFullscreen?.().catch(() => {});
      else if (hostDocument.fullscreenElement) hostDocument.exitFullscreen();
    };
    hostDocument.addEventListener("fullscreenchange", () => hostDocument.fullscreenElement || frame.classList.remove("maximized"));
    return button;
  }

  function setButtonLabel(button, text) {
    button.title = text;
    button.setAttribute("aria-label", text);
  }

  floodMap.initialize = (map, argument) => {
    config = decodeArgument(argument);
    Object.entries(PANES).forEach(([pane, zIndex]) => (map.createPane(pane).style.zIndex = zIndex));
    map.attributionControl.setPrefix(false);
    map.options.minZoom = config.georeferenced ? 1 : -12;
    map.options.maxZoom = config.georeferenced ? 19 : 4;
    map.fitBounds(config.bounds, { animate: false });
    const drawing = floodMap.addDrawingTools(map);
    const legend = floodMap.addLegend(map, config.bounds, () => renderLayers(map));
    controls = {
      drawing,
      fullScreen: addFullScreenButton(map),
      swipe: floodMap.addSwipe(map),
      legend,
      features: floodMap.addFeatures(map, config.georeferenced, drawing.isDrawing, legend.getPadding),
    };
    if (config.georeferenced) L.control.scale({ imperial: false }).addTo(map);
    L.DomEvent.on(map.getContainer(), "pointerdown wheel keydown", ({ target }) => {
      hasUserInteracted ||= !target.closest(".legend, .radar, .full-screen");
    });
    new ResizeObserver(() => {
      controls.legend.adaptToWidth();
      map.invalidateSize();
      if (!hasUserInteracted) fitView(map);
      renderLayers(map);
    }).observe(map.getContainer());
  };

  floodMap.update = (map, argument) => {
    const previousState = state;
    state = decodeArgument(argument);
    const hasChanged = key => JSON.stringify(state[key]) !== JSON.stringify(previousState[key]);
    document.documentElement.lang = state.language;
    setButtonLabel(controls.fullScreen, state.strings.fullScreen);
    setButtonLabel(map.zoomControl._zoomInButton, state.strings.zoomIn);
    setButtonLabel(map.zoomControl._zoomOutButton, state.strings.zoomOut);
    if (hasChanged("legend") || hasChanged("strings")) controls.legend.update(state);
    if (hasChanged("tools")) controls.drawing.update(state);
    if (hasChanged("shapes")) {
      shapes?.remove();
      const getStyle = ({ properties: { colour, fill } }) => ({ color: colour, weight: 2, fillOpacity: fill });
      shapes = L.geoJSON(state.shapes, { style: getStyle, interactive: false }).addTo(map);
    }
    if (hasChanged("overlays")) {
      imageOverlays?.remove();
      const createOverlay = ({ url, bounds }) => L.imageOverlay(url, bounds, { pane: "overlays", className: "pixelated" });
      imageOverlays = L.layerGroup(state.overlays?.map(createOverlay)).addTo(map);
    }
    if (!previousState.strings || hasChanged("focus")) {
      fitView(map);
      controls.features.highlightFeature(state.focus);
      if (previousState.strings && state.focus?.label) window.frameElement?.scrollIntoView({ behavior: "smooth", block: "center" });
    }
    renderLayers(map);
  };
}
