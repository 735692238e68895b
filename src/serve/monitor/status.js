// Keeps the status page current. It fetches the page again and changes only what differs, so the
// reader's scroll position, selection, focus and open details stay.

const PAUSE_MS = 2000;
const PATIENCE_MS = 5000;

const isInUse = (node) =>
  node.contains(document.activeElement) ||
  (!getSelection().isCollapsed && getSelection().containsNode(node, true));

const keyOf = (node) => node.id || node.nodeName;

function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

function patchChildren(shown, fresh) {
  const unmatched = [...shown.childNodes];
  const wanted = [...fresh.childNodes].map((child) => {
    const index = unmatched.findIndex((node) => keyOf(node) === keyOf(child));
    if (index < 0) return child;
    const [match] = unmatched.splice(index, 1);
    patch(match, child);
    return match;
  });
  for (const node of unmatched) {
    // A finding that newer ones have pushed to the next page stays while it is being read.
    const isBeingRead = node.classList?.contains("finding") && isInUse(node);
    if (!isBeingRead) node.remove();
  }
  let next = shown.firstChild;
  for (const node of wanted) {
    // Moving a node would take the selection and the focus from it, so the others move around it.
    const stays = node === next || (node.parentNode === shown && isInUse(node));
    if (stays) next = node.nextSibling;
    else shown.insertBefore(node, next);
  }
}

async function fetchPage() {
  // Without any credentials that the address bar holds, which fetch refuses.
  const url = location.origin + location.pathname + location.search;
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("It does not answer.");
  });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || !fresh.getElementById("page")) {
    throw new Error(`The answer is not the status page (HTTP ${response.status}).`);
  }
  return fresh;
}

async function refresh() {
  const lost = document.getElementById("lost");
  try {
    const fresh = await fetchPage();
    patch(document.getElementById("page"), fresh.getElementById("page"));
    document.title = fresh.title;
    lost.hidden = true;
  } catch (error) {
    const updated = document.querySelector("#updated time").textContent;
    const text = `Lost contact with the guard. ${error.message} What you see is from ${updated}, and may no longer be true. Still trying.`;
    if (lost.textContent !== text) lost.textContent = text;
    document.title = "Lost contact · realtime-guard";
    lost.hidden = false;
  }
  setTimeout(refresh, PAUSE_MS);
}

setTimeout(refresh, PAUSE_MS);
