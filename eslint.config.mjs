import js from "@eslint/js";

export default [
	js.configs.recommended,
	{ files: ["bench/**"], languageOptions: { sourceType: "commonjs", globals: { process: "readonly" } } },
	// tsc knows the browser's globals, and finds undefined names.
	{ files: ["src/commands/html/page/**", "src/commands/export/**"], rules: { "no-undef": "off" } },
];
