// The toolbar for drawing a polygon or a rectangle on the map.
(window.floodMap ??= {}).addDrawingTools = map => {
  const { createElement } = floodMap;
  const toolbar = floodMap.createPanel(map, "tools");
  let state, drawing, endedAtMs = 0;

  function renderToolbar() {
    const addButton = (text, onclick) => createElement("button", toolbar, text, { onclick });
    toolbar.replaceChildren();
    map.getContainer().classList.toggle("drawing", Boolean(drawing));
    if (!drawing) return state.tools.forEach(tool => addButton(tool.label, () => startDrawing(tool)));
    const isRectangle = drawing.tool.kind === "box";
    createElement("span", toolbar, isRectangle ? state.strings.drawBox : state.strings.drawPolygon);
    if (!isRectangle) addButton(state.strings.finish, () => endDrawing(true));
    addButton(state.strings.discard, () => endDrawing(false));
  }

  function startDrawing(tool) {
    drawing = { tool, points: [], layer: L.polygon([], { color: tool.colour, interactive: false }).addTo(map) };
    map.closePopup();
    setTimeout(renderToolbar);
  }

  function updateOutline(points) {
    const bounds = drawing.tool.kind === "box" && points.length > 1 && L.latLngBounds(points);
    drawing.layer.setLatLngs(bounds ? [bounds.getSouthWest(), bounds.getSouthEast(), bounds.getNorthEast(), bounds.getNorthWest()] : points);
  }

  function endDrawing(shouldCommit) {
    updateOutline(drawing.points);
    const { layer, tool } = drawing;
    drawing = null;
    endedAtMs = Date.now();
    layer.remove();
    setTimeout(renderToolbar);
    if (!shouldCommit || layer.getLatLngs()[0].length < 3) return;
    layer.feature = { type: "Feature", properties: { label: tool.kind, drawn: Math.random().toString(36).slice(2) } };
    // streamlit-folium reports window.drawnItems whenever this event fires.
    if (!window.drawnItems?.addLayer) window.drawnItems = L.featureGroup();
    window.drawnItems.addLayer(layer);
    map.fire("draw:created", { layer });
  }

  function update(newState) {
    state = newState;
    renderToolbar();
  }

  map.on("mousemove", event => drawing && updateOutline([...drawing.points, event.latlng]));
  map.on("dblclick", () => drawing && endDrawing(true));
  map.on("click", event => {
    if (!drawing) return;
    if (!drawing.points.at(-1)?.equals(event.latlng)) drawing.points.push(event.latlng);
    updateOutline(drawing.points);
    if (drawing.tool.kind === "box" && drawing.points.length === 2) endDrawing(true);
  });
  // `isDrawing` stays true for the click that ends a drawing.
  return { update, isDrawing: () => Boolean(drawing) || Date.now() - endedAtMs < 100 };
};
