// The legend overlay, with a toggle for each layer.
(window.floodMap ??= {}).addLegend = (map, bounds, onChange) => {
  const { createElement } = floodMap;
  const NARROW_WIDTH_PX = 760; // on a narrower map, the legend collapses to a bar
  const [[south, west], [north, east]] = bounds;
  const isElongated = east - west > 3.5 * (north - south); // such a map needs the full width, so the legend starts collapsed
  const panel = floodMap.createPanel(map, "legend", "details");
  const radarControl = L.DomUtil.create("div", "radar");
  L.DomEvent.disableClickPropagation(radarControl);
  Object.assign(L.control({ position: "bottomleft" }), { onAdd: () => radarControl }).addTo(map);
  const overrides = { toggles: {} }; // only the settings that the user has changed
  let legend = { views: [], layers: [] }, strings, wasNarrow;

  const getView = () => legend.views.find(view => view.name === overrides.view) ?? legend.views[0];
  const getScene = () => (overrides.scene === "optical" && !legend.opticalCaption ? null : overrides.scene) ?? "after";
  const isEnabled = layer => overrides.toggles[layer.name] ?? layer.isEnabledByDefault;

  function getSettings() {
    return {
      visibleLayers: new Set([getView()?.name, ...legend.layers.filter(isEnabled).map(layer => layer.name)]),
      scene: legend.hasRadar && getScene(),
      isSwiping: Boolean(overrides.isSwiping),
      opacity: (overrides.opacity ?? legend.opacity ?? 100) / 100,
      basemap: legend.basemaps?.[overrides.basemap ?? legend.basemap],
    };
  }

  function addEntry(parent, { label, symbol }) {
    const entry = createElement("span", parent, "", { className: "legend-entry" });
    entry.innerHTML = symbol; // generated SVG, never user input
    createElement("span", entry, label);
  }

  function addEntries(parent, entries) {
    const list = createElement("div", parent, "", { className: "legend-entries" });
    entries.forEach(entry => addEntry(list, entry));
  }

  function addInput(parent, id, properties, applyInput) {
    const label = createElement("label", parent);
    const input = createElement("input", label, "", { id, ...properties });
    input.onchange = () => {
      applyInput(input);
      const scrollTop = panel.lastChild.scrollTop;
      renderLegend();
      panel.lastChild.scrollTop = scrollTop;
      document.getElementById(id).focus({ preventScroll: true });
      onChange();
    };
    return label;
  }

  function addRadioGroup(parent, field, options, value) {
    const group = createElement("div", parent, "", { className: "radio-group", role: "radiogroup", ariaLabel: strings[field] });
    createElement("b", group, strings[field]);
    for (const [name, title] of options) {
      const properties = { type: "radio", name: field, checked: name === value };
      createElement("span", addInput(group, `${field}-${name}`, properties, () => (overrides[field] = name)), title);
    }
  }

  function addLayerToggle(parent, layer) {
    const properties = { type: "checkbox", checked: isEnabled(layer) };
    const label = addInput(parent, layer.name, properties, input => (overrides.toggles[layer.name] = input.checked));
    if (layer.entries.length === 1 && layer.entries[0].label === layer.title) return addEntry(label, layer.entries[0]);
    createElement("span", label, layer.title);
    if (isEnabled(layer)) addEntries(parent, layer.entries);
  }

  function renderRadarControl() {
    radarControl.replaceChildren();
    radarControl.hidden = !legend.hasRadar;
    const scenes = ["before", "after", ...(legend.opticalCaption ? ["optical"] : []), "off"];
    addRadioGroup(radarControl, "scene", scenes.map(name => [name, strings[name]]), getSettings().scene);
    const properties = { type: "checkbox", checked: getSettings().isSwiping };
    createElement("span", addInput(radarControl, "swipe", properties, input => (overrides.isSwiping = input.checked)), strings.swipe);
  }

  function addOpacitySlider(body) {
    const label = createElement("label", body, strings.opacity);
    const input = createElement("input", label, "", { type: "range", min: 0, max: 100, value: getSettings().opacity * 100 });
    input.oninput = () => {
      overrides.opacity = input.valueAsNumber;
      onChange();
    };
  }

  function renderLegend() {
    renderRadarControl();
    panel.replaceChildren();
    const summary = createElement("summary", panel);
    createElement("b", summary, strings.legend);
    const pinnedLayers = legend.layers.filter(layer => layer.isPinned && isEnabled(layer));
    const toSummaryEntry = layer => ({ label: layer.title, symbol: layer.entries.map(entry => entry.symbol).join("") });
    addEntries(summary, [...(getView()?.entries ?? []), ...pinnedLayers.map(toSummaryEntry)]);
    const body = createElement("div", panel, "", { className: "body" });
    if (legend.views.length > 1) addRadioGroup(body, "view", legend.views.map(view => [view.name, view.title]), getView().name);
    if (getView()) addEntries(body, getView().entries);
    if (getView()?.note) createElement("p", body, getView().note);
    if (getView()?.hasWarning) createElement("p", summary, getView().note);
    legend.layers.forEach(layer => addLayerToggle(body, layer));
    addEntries(body, legend.fixedEntries ?? []);
    if (getView()) addOpacitySlider(body);
    const basemaps = Object.entries(legend.basemaps ?? {}).map(([name, basemap]) => [name, basemap.title]);
    if (basemaps.length) addRadioGroup(body, "basemap", [["", strings.off], ...basemaps], overrides.basemap ?? legend.basemap);
  }

  function update(state) {
    ({ legend, strings } = state);
    panel.dir = radarControl.dir = state.direction;
    renderLegend();
    adaptToWidth();
  }

  function adaptToWidth() {
    const isNarrow = map.getContainer().clientWidth < NARROW_WIDTH_PX;
    map.getContainer().classList.toggle("narrow", isNarrow);
    if (isNarrow !== wasNarrow) panel.open = !isNarrow && !isElongated && legend.views.length > 0;
    wasNarrow = isNarrow;
  }

  // Return the [right, bottom] size in pixels of the map area that the legend covers.
  function getPadding() {
    return wasNarrow ? [0, panel.offsetHeight] : [panel.open ? panel.offsetWidth + 16 : 0, 0];
  }

  // Keep the scale bar and the attribution above the collapsed legend.
  new ResizeObserver(() => {
    if (!panel.open) map.getContainer().style.setProperty("--legend-height", `${wasNarrow ? panel.offsetHeight : 0}px`);
  }).observe(panel);

  return { update, getSettings, adaptToWidth, getPadding };
};
