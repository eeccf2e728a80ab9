/**
 * Lists the changes that would break programs written against a release, and fails on any.
 *
 * Usage: node breaking.js RELEASED_PACKAGE PRESENT_PACKAGE
 *
 * The compiler loads both packages' declarations, and every export of every released entry point is
 * compared with the present one. A plain assignment of one package's type to the other's cannot do
 * this: it accepts a narrowed argument of a method, and rejects any class that has private fields.
 *
 * The released package must come without dist/gen. Its imports of generated code then resolve to
 * the present package's, so a new proto field or RPC is no difference between the two. Changes to
 * the protos are for `buf breaking` to judge.
 */

import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { isParameterDeclaration } from "typescript/ast/is";
import {
  API,
  type Signature,
  SymbolFlags,
  type Type,
  type Symbol as TypeScriptSymbol,
} from "typescript/sync";

const [releasedRoot = "", presentRoot = ""] = process.argv.slice(2);
const releasedEntries = entryPoints(releasedRoot);
const presentEntries = entryPoints(presentRoot);

const api = new API();
const { options } = api.parseConfigFile(resolve(presentRoot, "tsconfig.json"));
const program = api.createProgram([...releasedEntries.values(), ...presentEntries.values()], {
  ...options,
  rootDirs: [resolve(releasedRoot, "dist"), resolve(presentRoot, "dist")],
});
const { checker } = program.getProject();

/** The declaration file of each entry point in a package's `exports`. */
function entryPoints(root: string): Map<string, string> {
  const manifest: { exports: Record<string, { types: string }> } = JSON.parse(
    readFileSync(resolve(root, "package.json"), "utf8"),
  );
  const entries = Object.entries(manifest.exports);
  return new Map(entries.map(([name, { types }]) => [name, resolve(root, types)]));
}

function exportsOf(file: string): Map<string, TypeScriptSymbol> {
  const module = checker.getSymbolOfSourceFile(file);
  if (!module) throw new Error(`${file} is not a module`);
  const target = (symbol: TypeScriptSymbol) =>
    symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
  return new Map(checker.getExportsOfModule(module).map((symbol) => [symbol.name, target(symbol)]));
}

function* compareEntryPoint(entry: string, releasedFile: string): Generator<string> {
  const presentFile = presentEntries.get(entry);
  if (!presentFile) return yield `the entry point "${entry}" was removed`;
  const presentExports = exportsOf(presentFile);
  for (const [name, released] of exportsOf(releasedFile)) {
    const present = presentExports.get(name);
    if (!present) {
      yield `${name} was removed from "${entry}"`;
    } else if (released.flags & SymbolFlags.Value) {
      yield* compareOutput(
        name,
        checker.getTypeOfSymbol(released),
        checker.getTypeOfSymbol(present),
      );
    } else {
      // An exported interface or type alias is something that callers may build and pass in.
      const declared = (symbol: TypeScriptSymbol) => checker.getDeclaredTypeOfSymbol(symbol);
      yield* compareInput(name, declared(released), declared(present));
    }
  }
}

/** Compares something that callers receive: it must still offer all that it offered. */
function* compareOutput(path: string, released: Type, present: Type): Generator<string> {
  if (released.id === present.id || isSameClass(released, present)) return;
  const constructors = released.getConstructSignatures();
  const calls = released.getCallSignatures();
  if (constructors.length > 0) {
    yield* compareOverloads(`new ${path}`, constructors, present.getConstructSignatures());
    yield* compareMembers(path, released, present);
    const [releasedClass, presentClass] = [instanceOf(released), instanceOf(present)];
    if (releasedClass && presentClass) yield* compareMembers(path, releasedClass, presentClass);
  } else if (calls.length > 0) {
    yield* compareOverloads(path, calls, present.getCallSignatures());
  } else {
    // A union of strings, such as Reason, may gain members.
    const mayGrow = unionMembers(released).some((type) => type.isStringLiteralType());
    const fits = (type: Type) =>
      checker.isTypeAssignableTo(type, released) || (mayGrow && type.isStringLiteralType());
    if (!unionMembers(present).every(fits)) yield changed(path, released, present);
  }
}

function* compareMembers(path: string, released: Type, present: Type): Generator<string> {
  for (const member of released.getProperties()) {
    if (member.name.startsWith("#")) continue;
    const counterpart = present.getProperties().find(({ name }) => name === member.name);
    const name = `${path}.${member.name}`;
    if (!counterpart) yield `${name} was removed`;
    else yield* compareOutput(name, typeOf(member), typeOf(counterpart));
  }
}

/** Each released signature must be served by at least one present signature. */
function* compareOverloads(
  path: string,
  released: readonly Signature[],
  present: readonly Signature[],
): Generator<string> {
  for (const signature of released) {
    const results = present.map((candidate) => [...compareSignature(path, signature, candidate)]);
    if (results.some((breaks) => breaks.length === 0)) continue;
    yield* results[0] ?? [`${path} can no longer be called`];
  }
}

function* compareSignature(
  path: string,
  released: Signature,
  present: Signature,
): Generator<string> {
  if (requiredCount(present) > requiredCount(released)) yield `${path} requires more arguments`;
  for (const [index, { name }] of released.getParameters().entries()) {
    if (index >= present.getParameters().length && !present.hasRestParameter) {
      yield `${path}(${name}) was removed`;
    } else {
      const parameter = (signature: Signature) => checker.getParameterType(signature, index);
      yield* compareInput(`${path}(${name})`, parameter(released), parameter(present));
    }
  }
  const result = (signature: Signature) => checker.getReturnTypeOfSignature(signature);
  yield* compareOutput(`the result of ${path}`, result(released), result(present));
}

/** Compares something that callers pass in: it must still accept all that it accepted. */
function* compareInput(path: string, released: Type, present: Type): Generator<string> {
  const [before, after] = [released.getNonNullableType(), present.getNonNullableType()];
  if (acceptsUndefined(released) && !acceptsUndefined(present))
    yield changed(path, released, present);
  if (before.id === after.id || isSameClass(before, after)) return;
  if (!isRecord(before) || !isRecord(after)) {
    if (!checker.isTypeAssignableTo(before, after)) yield changed(path, released, present);
    return;
  }
  // Assignability would miss a removed optional property, which an object literal may not name.
  for (const property of before.getProperties()) {
    const counterpart = after.getProperty(property.name);
    const name = `${path}.${property.name}`;
    if (!counterpart) yield `${name} was removed`;
    else yield* compareInput(name, typeOf(property), typeOf(counterpart));
  }
  for (const property of after.getProperties().filter(isRequired)) {
    const earlier = before.getProperty(property.name);
    if (!earlier || !isRequired(earlier)) yield `${path}.${property.name} became required`;
  }
}

/** Whether both are the same class, whose members are compared under its exported name. */
function isSameClass(released: Type, present: Type): boolean {
  const className = (type: Type) => {
    const symbol = type.isClassOrInterface() ? type.getSymbol() : undefined;
    return symbol && symbol.flags & SymbolFlags.Class ? symbol.name : undefined;
  };
  return className(released) !== undefined && className(released) === className(present);
}

/** Whether a type is a plain set of properties, as opposed to a function, an array or a map. */
function isRecord(type: Type): boolean {
  return (
    type.isObjectType() &&
    type.getProperties().length > 0 &&
    type.getCallSignatures().length === 0 &&
    type.getIndexInfos().length === 0
  );
}

function requiredCount(signature: Signature): number {
  const declarations = signature
    .getParameters()
    .map((symbol) => symbol.valueDeclaration?.resolve());
  return declarations.filter(
    (node) => node && isParameterDeclaration(node) && !node.questionToken && !node.dotDotDotToken,
  ).length;
}

function instanceOf(classType: Type): Type | undefined {
  const [signature] = classType.getConstructSignatures();
  return signature && checker.getReturnTypeOfSignature(signature);
}

function typeOf(symbol: TypeScriptSymbol): Type {
  return checker.getTypeOfSymbol(symbol);
}

function unionMembers(type: Type): readonly Type[] {
  return type.isUnionType() ? type.getTypes() : [type];
}

function acceptsUndefined(type: Type): boolean {
  return checker.isTypeAssignableTo(checker.getUndefinedType(), type);
}

function isRequired(property: TypeScriptSymbol): boolean {
  return !(property.flags & SymbolFlags.Optional);
}

function changed(path: string, released: Type, present: Type): string {
  const [before, after] = [released, present].map((type) => checker.typeToString(type));
  return `${path} changed from ${before} to ${after}`;
}

const breaks = [...releasedEntries].flatMap(([entry, file]) => [...compareEntryPoint(entry, file)]);
api.close();
for (const description of breaks) console.error(description);
process.exitCode = breaks.length > 0 ? 1 : 0;
