// What can be checked of the page's sources without a browser.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { SessionState } from "../../crates/turnwire-host/web/state.js";
// The test beside this file describes its format, and holds Rust's fold to it.
import cases from "../../crates/turnwire-proto/tests/proto/session_state.json" with {
  type: "json",
};

const WEB = new URL("../../crates/turnwire-host/web/", import.meta.url);

assert.notDeepEqual(cases, {});
for (const [name, steps] of Object.entries(cases)) {
  test(`the fold: ${name}`, () => {
    const state = new SessionState();
    for (const [index, step] of steps.entries()) {
      if (step.expect) assert.deepEqual({ index, ...describe(state) }, { index, ...step.expect });
      else if (step.snapshot) state.catchUp(step.snapshot);
      else state.apply(step);
    }
  });
}

test("only methods.js spells a method", () => {
  const method = /["'`](initialize["'`]|session\/|_turnwire\/)/;
  const spellsMethod = (name) => method.test(readFileSync(new URL(name, WEB), "utf8"));
  assert.deepEqual(readdirSync(WEB).filter(spellsMethod), ["methods.js"]);
});

function describe(state) {
  const onlyReads = (question) => ["read", "search"].includes(state.toolCallOf(question).kind);
  const { key, stopReason = null, error = null } = state.lastEnding ?? {};
  const described = {
    running: state.running,
    queued: state.queued,
    requests: [...state.requests.keys()],
    reading: [...state.requests.values()].filter(onlyReads).map(({ request }) => request),
    mode: state.modes?.currentModeId ?? null,
    options: Object.fromEntries((state.options ?? []).map((it) => [it.id, it.currentValue])),
    lastEnding: state.lastEnding && { key, stopReason, error },
  };
  const isEmpty = (value) => ["null", "[]", "{}"].includes(JSON.stringify(value));
  return Object.fromEntries(Object.entries(described).filter(([, value]) => !isEmpty(value)));
}
