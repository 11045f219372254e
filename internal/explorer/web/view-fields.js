// The fields that can be searched, and what the last one in the box means.
import { orElse } from "./bytes.js";
import { button, byId, el, update } from "./dom.js";
import { rulesVersion } from "./index-statement.js";
import { trustedStatement } from "./index-trust.js";
import { quoteTerm, splitTerms } from "./question.js";
import { Schema } from "./terms.js";
/** @import { Log } from "./log.js" */
/** @import { Field, Rules } from "./terms.js" */

/** @type {(log: Log, rules: Rules) => Promise<[Field[], string]>} */
async function searchableFields(log, rules) {
  try {
    const statement = await trustedStatement(log, rules), { fields } = new Schema(rules, statement?.listed ?? []);
    if (statement?.version === rulesVersion) return [fields, "Choose a field, and give its value. An entry must have every term, and * is any text."];
    const why = statement ? "This log's index was built by earlier rules" : "This log has no index";
    return [fields, `${why}, so a search reads every entry.${rules.listable ? " Any field of JSON entries will do, too." : ""}`];
  } catch (error) {
    return [rules.fields, /** @type {Error} */ (error).message];
  }
}

/** @type {(log: Log, box: HTMLInputElement) => {load: (rules: Rules | string) => Promise<void>, explain: () => void}} */
export function fieldChooser(log, box) {
  /** @type {Field[]} */
  let fields = [];
  let remark = "", loads = 0;

  function explain() {
    const names = orElse([box.value], () => splitTerms(box.value)).map((term) => term.slice(0, term.indexOf("=") + 1));
    const field = fields.find(({ name }) => name + "=" === names.at(-1));
    byId("search-fields").querySelectorAll("button").forEach((b, i) => (b.ariaPressed = String(names.includes(fields[i].name + "="))));
    update(byId("search-hint"), field ? el("span", "", el("code", "text", field.name), ` is ${field.means}.`) : el("span", "", remark));
  }

  /**
   * Starts a term, in place of a last one that has no value. A value that was typed with no field gets this one.
   * @param {Field} field
   */
  function choose({ name }) {
    const bare = !box.value.includes("="), terms = bare ? [] : orElse(null, () => splitTerms(box.value));
    if (/^[^=]+=$/.test(terms?.at(-1) ?? "")) terms?.pop();
    box.value = [...terms?.map(quoteTerm) ?? [box.value], quoteTerm(`${name}=${bare ? box.value.trim() : ""}`)].join(" ");
    box.focus();
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  return {
    explain,
    async load(rules) {
      const mine = ++loads, learned = typeof rules === "string" ? /** @type {[Field[], string]} */ ([[], rules]) : await searchableFields(log, rules);
      if (mine !== loads) return;
      [fields, remark] = learned;
      update(byId("search-fields"), ...fields.map((field) => button(field.name, () => choose(field), "text")));
      explain();
    },
  };
}
