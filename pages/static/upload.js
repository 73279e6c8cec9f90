// Uploads each selected or dropped file in sequence, then triggers a rerun of the page.
export default function mountUploader({ data, parentElement, setTriggerValue }) {
  const input = parentElement.querySelector("input");
  const status = parentElement.querySelector("small");
  const cancelButton = parentElement.querySelector("button");
  const errorList = parentElement.querySelector("p");
  input.setAttribute("aria-label", data.label);
  parentElement.querySelector("span").textContent = data.add;
  cancelButton.textContent = data.cancel;
  if (!input.disabled) status.textContent = data.hint;

  const uploadFile = file => new Promise(resolve => {
    const request = new XMLHttpRequest();
    request.open("PUT", `${data.url}&name=${encodeURIComponent(file.name)}`);
    request.upload.onprogress = event => (status.textContent = `${file.name}: ${Math.round(100 * event.loaded / event.total)}%`);
    request.onload = () => resolve(request.status === 204 ? "" : request.status === 422 ? request.responseText : `${file.name}: ${data.transferFailed} (HTTP ${request.status})`);
    request.onerror = () => resolve(`${file.name}: ${data.transferFailed}`);
    request.onabort = () => resolve(null);
    cancelButton.onclick = () => request.abort();
    request.send(file);
  });

  input.onchange = async () => {
    const files = [...input.files];
    input.disabled = true;
    cancelButton.hidden = false;
    errorList.textContent = "";
    for (const file of files) {
      const errorMessage = file.size > data.maxBytes ? `${file.name}: ${data.tooLarge}` : await uploadFile(file);
      if (errorMessage === null) break;
      if (errorMessage) errorList.textContent += `${errorMessage}\n`;
    }
    input.value = "";
    input.disabled = false;
    cancelButton.hidden = true;
    status.textContent = data.hint;
    setTriggerValue("sent", Date.now());
  };
}
