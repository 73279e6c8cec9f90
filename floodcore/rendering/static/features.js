// Town, district and facility markers, and the click popups.
(window.floodMap ??= {}).addFeatures = (map, isGeoreferenced, isDrawing, getLegendPadding) => {
  const { createElement } = floodMap;
  const MAX_SYMBOLS = 400; // per viewport. Features are sorted by priority, and the rest appear on zooming in
  const TOWN_Z_INDEX_OFFSET = 1000;
  const ICON_EXTENT = [-7, -7, 7, 7];
  const NO_FEATURES = { towns: [], districts: [], facilities: [], reports: [], symbols: {} };
  const textContext = document.createElement("canvas").getContext("2d");
  const canvases = { borders: L.canvas(), shading: L.canvas({ pane: "shading" }) };
  const markerLayer = L.layerGroup().addTo(map);
  const districtLayers = {};
  let state = {}, visibleLayers = new Set(), features = NO_FEATURES, source, highlightLayer;

  const fetchJson = async url => {
    const response = await fetch(url);
    if (!response.ok) throw new Error(response.statusText);
    return response.json();
  };

  function renderPopupContent(card, { title, rows = [], note }) {
    if (title) createElement("b", card, title, { dir: "auto" });
    const list = createElement("dl", card);
    for (const [term, value] of rows) {
      createElement("dt", list, term);
      createElement("dd", list, value);
    }
    if (note) createElement("p", card, note);
  }

  const getAutoPanOptions = () => ({ autoPanPaddingTopLeft: [50, 50], autoPanPaddingBottomRight: getLegendPadding() });

  // An HTML export has no server to query, so its popup shows only the clicked feature and its coordinates.
  async function showPopup(position, feature) {
    if (isDrawing() || !(state.pointUrl || state.images || feature?.rows?.length)) return;
    const card = createElement("div", null, "", { className: "card", dir: state.direction });
    const width = Math.min(280, map.getSize().x - 110);
    const popup = L.popup({ minWidth: width, maxWidth: width, ...getAutoPanOptions() }).setLatLng(position).setContent(card);
    if (feature?.rows) renderPopupContent(card, feature);
    const pixelDetails = createElement("div", card, state.pointUrl ? "…" : `${position.lat.toFixed(5)}, ${position.lng.toFixed(5)}`);
    popup.openOn(map);
    if (!state.pointUrl) return;
    const url = `${state.pointUrl}&at=${position.lng},${isGeoreferenced ? position.lat : -position.lat}`;
    const popupData = await fetchJson(url).catch(() => ({ note: state.strings.loadFailed }));
    pixelDetails.replaceChildren();
    renderPopupContent(pixelDetails, popupData);
    popup.update();
  }

  function addMarker(feature, html, className, zIndexOffset = 0) {
    const icon = L.divIcon({ html, className, iconSize: [16, 16] });
    const marker = L.marker(feature.position, { icon, zIndexOffset, title: feature.title, keyboard: false, bubblingMouseEvents: false });
    marker.on("click", () => showPopup(marker.getLatLng(), feature)).addTo(markerLayer);
  }

  // Place markers and labels in priority order, omitting those that would overlap at this zoom.
  function renderMarkers() {
    const labelBounds = [], iconBounds = [], viewport = L.bounds([0, 0], map.getSize());
    const reserveBounds = (occupied, avoided, point, [left, top, right, bottom]) => {
      const bounds = L.bounds(point.add([left, top]), point.add([right, bottom]));
      if (occupied === labelBounds && !viewport.contains(bounds)) return false; // the label would be clipped
      return ![occupied, avoided].some(boundsList => boundsList.some(other => other.overlaps(bounds))) && occupied.push(bounds);
    };
    const iterateVisible = function* (name) {
      let count = 0;
      const areaMarkers = (name === "towns" && state.areas?.markers) || []; // the overview's areas precede the towns
      for (const feature of visibleLayers.has(name) || !state.legend.layers.length ? areaMarkers.concat(features[name]) : []) {
        const point = map.latLngToContainerPoint(feature.position);
        if (viewport.contains(point) && count++ < MAX_SYMBOLS) yield [feature, point];
      }
    };
    const createSymbol = feature => Object.assign(createElement("div"), { innerHTML: features.symbols[feature.symbol] ?? state.areas.symbols[feature.symbol] });
    textContext.font = "600 13px system-ui, sans-serif";
    markerLayer.clearLayers();
    for (const [feature] of iterateVisible("reports")) addMarker(feature, createSymbol(feature), "report", 2 * TOWN_Z_INDEX_OFFSET);
    for (const [feature, point] of iterateVisible("facilities")) {
      if (feature.isPriority && reserveBounds(iconBounds, labelBounds, point, ICON_EXTENT)) addMarker(feature, createSymbol(feature), "facility");
    }
    for (const [feature, point] of iterateVisible("towns")) {
      const width = textContext.measureText(feature.title).width, html = createSymbol(feature);
      const anchors = {
        right: [9, -8, 12 + width, 8],
        left: [-12 - width, -8, -9, 8],
        above: [-width / 2, -26, width / 2, -9],
        below: [-width / 2, 9, width / 2, 26],
      };
      const findFreeAnchor = avoided => Object.keys(anchors).find(anchor => reserveBounds(labelBounds, avoided, point, anchors[anchor]));
      const anchor = findFreeAnchor(iconBounds) ?? findFreeAnchor([]); // a town label may cover facility icons
      if (anchor) createElement("span", html, feature.title, { className: anchor });
      if (anchor || feature.isPriority) addMarker(feature, html, feature.className ?? "town", TOWN_Z_INDEX_OFFSET + (feature.zIndexOffset ?? 0));
    }
    for (const [feature, point] of iterateVisible("districts")) {
      const halfWidth = textContext.measureText(feature.title.toUpperCase()).width / 2;
      if (reserveBounds(labelBounds, iconBounds, point, [-halfWidth, -10, halfWidth, 10])) addMarker(feature, createElement("span", null, feature.title), "district");
    }
    for (const [feature, point] of iterateVisible("facilities")) {
      if (!feature.isPriority && reserveBounds(iconBounds, labelBounds, point, ICON_EXTENT)) addMarker(feature, createSymbol(feature), "facility");
    }
  }

  function updateDistrictLayer(name, styles) {
    const requested = visibleLayers.has(name) && features.districts;
    if (districtLayers[name]?.source === requested) return;
    districtLayers[name]?.layer.remove();
    const geoJsonFeatures = (requested || []).map(feature => ({ type: "Feature", geometry: feature.shape, properties: feature }));
    const layers = styles.map(style => L.geoJSON(geoJsonFeatures, { interactive: false, style }));
    districtLayers[name] = { source: requested, layer: L.layerGroup(layers).addTo(map) };
  }

  function renderFeatures() {
    const border = { renderer: canvases.borders, fill: false };
    updateDistrictLayer("districts", [
      { ...border, color: "#fff", weight: 3.5, opacity: 0.6 },
      { ...border, color: features.borderColour, weight: 1.4 },
    ]);
    updateDistrictLayer("shading", [
      ({ properties }) => ({ renderer: canvases.shading, stroke: false, fillColor: properties.fillColour, fillOpacity: 1 }),
    ]);
    renderMarkers();
  }

  // `state.features` holds either the features or their URL, which may depend on the viewport.
  async function loadFeatures() {
    if (!state.legend) return;
    const configured = state.features ?? NO_FEATURES;
    const requested = typeof configured === "string" ? configured.replace("{bbox}", map.getBounds().toBBoxString()) : configured;
    if (requested !== source) {
      source = requested;
      if (state.areas) renderMarkers(); // without waiting for the towns
      const loaded = typeof requested === "string" ? await fetchJson(requested).catch(() => NO_FEATURES) : requested;
      if (requested !== source) return;
      features = loaded;
    }
    renderFeatures();
  }

  function update(newState, newVisibleLayers) {
    if (newState.pointUrl !== state.pointUrl) map.closePopup(); // it described another result or threshold
    state = newState;
    visibleLayers = newVisibleLayers;
    loadFeatures();
  }

  function highlightFeature(focus) {
    highlightLayer?.remove();
    if (!focus?.label) return;
    const style = { color: "#ffe600", weight: 4, fill: false, interactive: false };
    const createRing = (_, position) => L.circleMarker(position, { ...style, radius: 16 });
    // Not `bindTooltip`, which throws on the nested layer group of a MultiPoint.
    const tooltip = L.tooltip(focus.labelPosition, { permanent: true, direction: "top", offset: [0, -18] });
    highlightLayer = L.layerGroup([
      L.geoJSON(focus.shape, { style, pointToLayer: createRing, interactive: false }),
      tooltip.setContent(createElement("span", null, focus.label)),
    ]).addTo(map);
  }

  map.on("moveend", loadFeatures);
  map.on("click", event => showPopup(event.latlng));
  return { update, highlightFeature };
};
