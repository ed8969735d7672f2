// Reads a module's directives, functions and statements.

#include "operands.h"
#include "variables.h"

#include <charconv>

using namespace emulator;
using namespace emulator::ptx;

namespace {

bool acceptAny(Tokens &tokens, std::initializer_list<Name> directives) {
  for (const Name directive : directives)
    if (tokens.accept(Token::Directive, directive))
      return true;
  return false;
}

/// Debugging information and hints, which change no result.
bool skipRemark(Tokens &tokens) {
  const u32 line = tokens.peek().line;
  if (acceptAny(tokens, {"file", "loc"}))
    tokens.skipLine(line);
  else if (acceptAny(tokens, {"section"}))
    tokens.skipPast("}");
  else if (acceptAny(tokens, {"pragma", "callprototype", "calltargets"}))
    tokens.skipPast(";");
  else
    return tokens.accept(";");
  return true;
}

void readVariables(Tokens &tokens, std::map<Name, Variable> &variables) {
  const Variable type = readVariableType(tokens);
  do {
    Variable variable = readVariable(tokens, type);
    variables[variable.name] = std::move(variable);
  } while (tokens.accept(","));
  tokens.expect(";");
}

/// The lists of a call are in parentheses, which elsewhere hold an expression.
Operand readCallOperand(Tokens &tokens) {
  if (!tokens.accept("("))
    return readOperand(tokens);
  Operand list = {.kind = Operand::List};
  while (!tokens.accept(")")) {
    list.items.push_back(readOperand(tokens));
    tokens.accept(",");
  }
  return list;
}

void readStatement(Tokens &tokens, Function &function, u32 scope) {
  Statement statement = {tokens.peek().line, scope};
  if (tokens.accept("@")) {
    const bool isNegated = tokens.accept("!");
    statement.guard = {Operand::Symbol, isNegated, tokens.expect(Token::Word)};
  }
  statement.opcode = tokens.expect(Token::Word);
  if (tokens.accept(":")) {
    Scope &owner = function.scopes[scope];
    owner.labels[statement.opcode] = function.statements.size();
    if (acceptAny(tokens, {"branchtargets"}))
      do
        owner.branchTargets[statement.opcode].push_back(tokens.expect(Token::Word));
      while (tokens.accept(","));
    return;
  }
  while (tokens.peek().kind == Token::Directive)
    statement.modifiers.push_back(tokens.take().text);
  while (!tokens.accept(";")) {
    if (!statement.operands.empty())
      tokens.expect(",");
    statement.operands.push_back(statement.opcode == "call" ? readCallOperand(tokens)
                                                            : readOperand(tokens));
  }
  function.statements.push_back(std::move(statement));
}

void readScope(Tokens &tokens, Function &function, u32 parent) {
  const Tokens::Nested nested(tokens);
  const u32 scope = function.scopes.size();
  function.scopes.push_back({parent});
  while (!tokens.accept("}")) {
    if (tokens.accept("{"))
      readScope(tokens, function, scope);
    else if (startsVariable(tokens))
      readVariables(tokens, function.scopes[scope].variables);
    else if (!skipRemark(tokens))
      readStatement(tokens, function, scope);
  }
}

std::vector<Name> readParameters(Tokens &tokens, Scope &scope) {
  std::vector<Name> names;
  if (!tokens.accept("("))
    return names;
  while (!tokens.accept(")")) {
    const Variable parameter = readVariable(tokens, readVariableType(tokens));
    names.push_back(parameter.name);
    scope.variables[parameter.name] = parameter;
    tokens.accept(",");
  }
  return names;
}

Dim3 readSizes(Tokens &tokens) {
  Dim3 sizes = {u32(readInteger(tokens)), 1, 1};
  for (u32 *size : {&sizes.y, &sizes.z})
    *size = tokens.accept(",") ? readInteger(tokens) : 1;
  return sizes;
}

void readFunction(Tokens &tokens, Module &module, bool isKernel) {
  Function function;
  function.isKernel = isKernel;
  function.scopes.push_back({0});
  function.results = readParameters(tokens, function.scopes[0]);
  function.name = tokens.expect(Token::Word);
  function.parameters = readParameters(tokens, function.scopes[0]);
  while (tokens.peek().kind == Token::Directive) {
    if (acceptAny(tokens, {"maxntid"}))
      function.largestBlock = readSizes(tokens);
    else if (acceptAny(tokens, {"reqntid"}))
      function.requiredBlock = readSizes(tokens);
    else if (acceptAny(tokens, {"reqnctapercluster"}))
      function.hasClusters = readSizes(tokens).count() > 1;
    else if (acceptAny(tokens, {"minnctapersm", "maxnctapersm", "maxnreg", "maxclusterrank",
                                "abi_preserve", "abi_preserve_control"}))
      readInteger(tokens);
    else if (!acceptAny(tokens, {"noreturn", "explicitcluster"}) && !skipRemark(tokens))
      tokens.fail("the emulator does not have this directive");
  }
  if (tokens.accept("{"))
    readScope(tokens, function, 0);
  const auto [known, isNew] =
      module.functionNumbers.emplace(function.name, module.functions.size());
  if (isNew)
    module.functions.push_back(std::move(function));
  else if (function.hasBody())
    module.functions[known->second] = std::move(function);
}

void readTarget(Tokens &tokens, Module &module) {
  do {
    if (const Name word = tokens.expect(Token::Word); word.starts_with("sm_")) {
      std::from_chars(word.begin() + 3, word.end(), module.capability);
      module.isForOneCapability = word.ends_with('a');
    }
  } while (tokens.accept(","));
}

void readAddressSize(Tokens &tokens) {
  if (!tokens.accept(Token::Number, "64"))
    tokens.fail("addresses must have 64 bits");
}

void readAlias(Tokens &tokens, Module &module) {
  const Name alias = tokens.expect(Token::Word);
  tokens.expect(",");
  const auto aliased = module.functionNumbers.find(tokens.peek().text);
  if (aliased == module.functionNumbers.end())
    tokens.fail("no such function is declared");
  module.functionNumbers[alias] = aliased->second;
  tokens.take();
}

} // namespace

Module ptx::parse(std::string_view text) {
  Tokens tokens(text);
  Module module;
  if (!acceptAny(tokens, {"version"}))
    tokens.fail("the module is neither a fatbin nor PTX, which starts with .version");
  tokens.expect(Token::Number);
  while (tokens.peek().kind != Token::End) {
    if (acceptAny(tokens, {"target"}))
      readTarget(tokens, module);
    else if (acceptAny(tokens, {"address_size"}))
      readAddressSize(tokens);
    else if (acceptAny(tokens, {"entry"}))
      readFunction(tokens, module, true);
    else if (acceptAny(tokens, {"func"}))
      readFunction(tokens, module, false);
    else if (acceptAny(tokens, {"alias"}))
      readAlias(tokens, module);
    else if (startsVariable(tokens))
      readVariables(tokens, module.variables);
    else if (!acceptAny(tokens, {"visible", "extern", "weak", "common"}) && !skipRemark(tokens))
      tokens.fail("the emulator does not have this directive");
  }
  return module;
}
