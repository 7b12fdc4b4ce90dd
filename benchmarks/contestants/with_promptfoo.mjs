// The job on promptfoo, through its Node API, which by default writes nothing to its database.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const [file, concurrency, installed] = process.argv.slice(2);
// The Node API would keep to four connections, whatever `maxConcurrency` says.
process.env.PROMPTFOO_FETCH_CONNECTIONS = concurrency;
const promptfoo = createRequire(`${installed}/`)("promptfoo");
const suite = JSON.parse(readFileSync(file));
const [, checked, judged] = suite.criteria;
const provider = ({ model, base_url }) => ({
  id: `openai:chat:${model}`,
  config: { apiBaseUrl: base_url, apiKey: "none" },
});

const evaluation = await promptfoo.evaluate(
  {
    prompts: ["{{input}}"],
    providers: [provider(suite.agent.openai)],
    defaultTest: {
      options: { provider: provider(suite.judge) },
      assert: [
        { type: "equals", value: "{{expected}}" },
        { type: "regex", value: checked.check.regex },
        { type: "llm-rubric", value: judged.text },
      ],
    },
    tests: suite.cases.map(({ input, expected }) => ({ vars: { input, expected } })),
  },
  { cache: false, maxConcurrency: Number(concurrency), repeat: suite.n, showProgressBar: false },
);
writeFileSync("passed", String(evaluation.getStats().successes));
// Its attempts at telemetry would keep the process waiting.
process.exit(0);
