import js from "@eslint/js";

export default [
	js.configs.recommended,
	{ files: ["bench/**"], languageOptions: { sourceType: "commonjs", globals: { process: "readonly" } } },
];
