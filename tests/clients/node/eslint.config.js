// ESLint's recommended rules, for code that runs on Node.js.

import js from "@eslint/js";

const globals = { Buffer: "readonly", console: "readonly", process: "readonly" };

export default [js.configs.recommended, { languageOptions: { globals } }];
