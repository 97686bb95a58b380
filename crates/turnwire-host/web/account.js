// The token that this browser holds: how it gets one, and how it gives it up. All tabs share it.

/** Behind a proxy, several hosts may share one origin, and so its storage. */
const PREFIX = new URL(".", location.href).pathname.slice(0, -1);
const STORED_TOKEN = `turnwire-token${PREFIX}`;
/** Set while the token is one that the user pasted, and so may also use elsewhere. */
const IS_PASTED = `turnwire-token-is-pasted${PREFIX}`;
const PATIENCE_MS = 30000;

export const fragment = () => new URLSearchParams(location.hash.slice(1));

export const storedToken = () => localStorage.getItem(STORED_TOKEN);

/** Whether this can be sent in a header. @param {string} text */
export const isWellFormed = (text) => /^[\w.-]+$/.test(text);

/**
 * Keeps a token in place of the present one.
 * @param {string} token @param {{isPasted: boolean}} source
 */
export function keep(token, { isPasted }) {
  if (token === storedToken()) return;
  const replaced = forget();
  if (replaced) endOnHost(replaced);
  if (isPasted) localStorage.setItem(IS_PASTED, "true");
  localStorage.setItem(STORED_TOKEN, token);
}

/** Drops the token in every tab. Returns it if the host should end it too. */
export function forget() {
  const token = storedToken();
  const isPasted = localStorage.getItem(IS_PASTED) !== null;
  localStorage.removeItem(STORED_TOKEN);
  localStorage.removeItem(IS_PASTED);
  return token !== null && !isPasted && claimsOf(token).scope === "drive" ? token : undefined;
}

/** Resolves to whether the token is now of no use on the host. @param {string} token */
export async function endOnHost(token) {
  const response = await post("sign-out", token);
  return response?.status === 204 || response?.status === 401;
}

/**
 * Signs in with the link in the address bar, if there is one. Resolves to what went wrong, if
 * anything did.
 */
export async function followLink() {
  const rest = fragment();
  const [code, token] = [rest.get("code"), rest.get("token")];
  if (code === null && token === null) return "";
  rest.delete("code");
  rest.delete("token");
  const address = `${location.pathname}${location.search}${rest.size > 0 ? `#${rest}` : ""}`;
  history.replaceState(null, "", address);
  if (code !== null) return await redeem(code);
  // The browser's history would keep such a link, and sign in with it again.
  if (token === null || claimsOf(token).scope !== "view")
    return "Only a view link can hold a token. Make a new link.";
  keep(token, { isPasted: false });
  return "";
}

/** @param {string} code */
async function redeem(code) {
  if (!isWellFormed(code)) return "This link is damaged.";
  const response = await post("sign-in", code);
  if (response?.status === 401)
    return "This link was used already, is expired or is not this host's.";
  const token = response?.ok && (await response.text().catch(() => ""));
  if (!token) return "The host could not sign you in. Open the link again.";
  keep(token, { isPasted: false });
  return "";
}

/** Resolves to nothing if the host cannot be reached. @param {string} path @param {string} bearer */
function post(path, bearer) {
  const options = {
    method: "POST",
    headers: { Authorization: `Bearer ${bearer}` },
    signal: AbortSignal.timeout(PATIENCE_MS),
    // The tab may be closed or reloaded right after.
    keepalive: true,
  };
  return fetch(path, options).catch(() => undefined);
}

/**
 * What a token says of itself. Only the host checks its signature, which is the last 64 bytes.
 * @param {string} token @returns {{scope?: string, jti?: string}}
 */
export function claimsOf(token) {
  try {
    const body = (token.split(".")[2] ?? "").replaceAll("-", "+").replaceAll("_", "/");
    return JSON.parse(atob(body).slice(0, -64)) ?? {};
  } catch {
    return {};
  }
}
