// The names of the methods that the page speaks. No other file spells them.

export const ACP = {
  initialize: "initialize",
  newSession: "session/new",
  loadSession: "session/load",
  closeSession: "session/close",
  setMode: "session/set_mode",
  update: "session/update",
};

/** Our extension, which docs/extension.md specifies. */
export const TURNWIRE = {
  prompt: "_turnwire/prompt",
  cancel: "_turnwire/cancel",
  answer: "_turnwire/answer",
  list: "_turnwire/list",
  directory: "_turnwire/directory",
  read: "_turnwire/read",
  render: "_turnwire/render",
  heartbeat: "_turnwire/heartbeat",
  attached: "_turnwire/attached",
  record: "_turnwire/record",
  caughtUp: "_turnwire/caught_up",
  detached: "_turnwire/detached",
};
