// CommonJS, so that NODE_PATH can lead to packages that are installed under target/.
const { configs } = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["target/"] },
  configs.recommended,
  { files: ["**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["**/*.mjs", "**/*.cjs"], languageOptions: { globals: globals.node } },
];
