// A draggable divider: the selected scene on its left, and the flood map over the post-event scene on its right.
(window.floodMap ??= {}).addSwipe = map => {
  const { createElement } = floodMap;
  const container = L.DomUtil.create("div", "swipe", map.getContainer());
  const divider = createElement("div", container);
  const labels = [createElement("span", divider), createElement("span", divider)];
  const input = createElement("input", container, "", { type: "range", min: 0, max: 1, step: "any", value: 0.4 });
  L.DomEvent.disableClickPropagation(input);

  function clipPanes() {
    const origin = map.containerPointToLayerPoint([0, 0]), size = map.getSize(), x = size.x * input.value;
    const buildClipRect = (left, right) =>
      container.hidden ? "" : `rect(${origin.y}px, ${origin.x + right}px, ${origin.y + size.y}px, ${origin.x + left}px)`;
    for (const pane of ["before", "optical"]) map.getPane(pane).style.clip = buildClipRect(0, x);
    for (const pane of ["shading", "flood", "roads"]) map.getPane(pane).style.clip = buildClipRect(x, size.x);
    divider.style.left = `${x}px`;
  }

  function update(captions, ariaLabel) {
    container.hidden = !captions;
    input.setAttribute("aria-label", ariaLabel);
    if (captions) labels.forEach((label, index) => (label.textContent = captions[index]));
    clipPanes();
  }

  input.oninput = clipPanes;
  map.on("move resize", clipPanes);
  return { update };
};
