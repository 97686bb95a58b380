// One process for all, so that Chromium starts once.

import "./driving.js";
import "./proxying.js";
import "./resuming.js";
import "./safety.js";
import "./signing.js";
