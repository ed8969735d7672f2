// A PTX module as it is written. Every name is a view of the module's text.
#pragma once

#include "types.h"

#include <map>
#include <string>
#include <vector>

namespace emulator::ptx {

using Name = std::string_view;

struct Operand {
  enum Kind : u8 { Symbol, Integer, Single, Double, Address, List, Pair };

  Kind kind = Integer;
  bool isNegated = false;
  /// Of a symbol, or of an address's base. The selector is the x of %tid.x.
  Name name = {}, selector = {};
  /// A number's bits, or the offset from a name.
  u64 value = 0;
  std::vector<Operand> items = {};

  /// A number's bits, as an instruction or a variable of this type takes it.
  u64 bitsAs(Type type) const;
};

/// A part of an initial value that is an address.
struct Relocation {
  u64 offset;
  u32 bytes, shift;
  Operand symbol;
};

struct Variable {
  Name name = {};
  Space space = Space::Generic;
  Type type = {};
  u32 vectorSize = 1;
  u64 bytes = 0; ///< 0 for an array that is left open.
  u32 alignment = 0;
  u32 pointerAlignment = 0; ///< What a parameter's .ptr promises.
  bool isFamily = false;    ///< As %r<9> is, of %r0 to %r8.
  std::string initial = {};
  std::vector<Relocation> relocations = {};
};

struct Statement {
  u32 line, scope;
  Operand guard = {}; ///< A symbol, if there is one.
  Name opcode = {};
  std::vector<Name> modifiers = {};
  std::vector<Operand> operands = {};
};

struct Scope {
  u32 parent; ///< Scope 0 is its own.
  std::map<Name, Variable> variables = {};
  /// The position of the statement that follows each.
  std::map<Name, u32> labels = {};
  std::map<Name, std::vector<Name>> branchTargets = {};
};

struct Function {
  Name name;
  bool isKernel = false, hasClusters = false;
  /// Variables of scope 0. A function that is only declared has no other scope.
  std::vector<Name> results, parameters;
  Dim3 largestBlock = {}, requiredBlock = {};
  std::vector<Scope> scopes;
  std::vector<Statement> statements;

  bool hasBody() const { return scopes.size() > 1; }
};

struct Module {
  u32 capability = 0;              ///< 80 for sm_80
  bool isForOneCapability = false; ///< As sm_90a is, which no later GPU runs.
  std::map<Name, Variable> variables;
  std::vector<Function> functions;
  std::map<Name, u32> functionNumbers;
};

/// Refuses text that it cannot read, with its line.
Module parse(std::string_view text);

} // namespace emulator::ptx
