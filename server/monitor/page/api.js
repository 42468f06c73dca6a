// Reads the daemon's routes, and asks for the bearer token when one answers 401.

const PATIENCE_MS = 4000;
const dialog = document.querySelector("#token");
let asking = null;

export class Refusal extends Error {
  constructor(status, text) {
    super(text.trim());
    this.status = status;
  }
}

/** Requests that are refused together share one question. */
function askForToken(refused) {
  asking ??= new Promise((resolve) => {
    const input = dialog.querySelector("input");
    input.value = "";
    dialog.querySelector(".note").textContent = refused
      ? "The daemon refused that token."
      : "It is kept until this tab closes.";
    dialog.onclose = () => {
      sessionStorage.setItem("token", input.value.trim());
      asking = null;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

/** Routes are relative, so that a proxy may serve the page under a prefix. */
export async function get(route) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const response = await fetch(route, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const text = await response.text();
    if (response.status !== 401) return { status: response.status, text };
    if (token === sessionStorage.getItem("token")) await askForToken(Boolean(token));
  }
}

export async function getJson(route) {
  const { status, text } = await get(route);
  if (status !== 200) throw new Refusal(status, text);
  return JSON.parse(text);
}
