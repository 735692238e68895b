//! A declared cursor, whose query is worked out again when it is given arguments.

use super::{Evaluator, MAX_VALUES};
use crate::sql::{
    Cursor, Ident, Value,
    dynamic::{expression::DataType, fragment::words, row::Row, variable::Variable},
};
use std::sync::Arc;

impl Evaluator<'_, '_> {
    /// Declares a cursor. `definition` starts at its parameters, if it has any, or else at FOR.
    pub(in crate::sql) fn declare_cursor(&mut self, name: Ident, definition: Cursor) {
        let mut variable = Variable::new(self.open(definition, words("")), DataType::default());
        variable.definition = definition
            .is("(")
            .then(|| definition.remaining_text().into());
        self.variables().declare(name, variable);
    }

    /// The rows of a declared cursor, given the list of its arguments.
    pub(super) fn open(&mut self, mut definition: Cursor, arguments: Cursor) -> Row {
        let parameters = if definition.is("(") {
            definition.ahead()
        } else {
            words("")
        };
        let mut given = Vec::new();
        for item in arguments.items().take(MAX_VALUES) {
            let mut after = item;
            let label = after.ident().filter(|_| after.eat_any(&[":=", "=>"]));
            given.push((
                label,
                self.value(if label.is_some() { after } else { item }),
            ));
        }
        let mut hidden = Vec::new();
        for (position, mut parameter) in parameters.items().take(MAX_VALUES).enumerate() {
            let Some(name) = parameter.ident() else { break };
            let by_name = given.iter().find(|(label, _)| *label == Some(name));
            let argument = by_name.or(given.get(position)).map(|it| it.1.clone());
            let data_type = DataType::read(&mut parameter);
            let value = data_type.cast(argument.unwrap_or_else(Value::unknown), self);
            let variable = Variable::new(value.into(), data_type);
            hidden.push((name, self.variables().swap(name, Some(variable))));
        }
        definition.until(&["for", "is"]);
        let row = self.query(words(""), definition.ahead());
        for (name, outer) in hidden.into_iter().rev() {
            self.variables().swap(name, outer);
        }
        row
    }

    /// That of the cursor that is given arguments at `c`.
    pub(super) fn cursor_definition(&self, mut c: Cursor) -> Option<Arc<[u8]>> {
        let name = c.ident().filter(|_| c.is("("))?;
        self.memory.names.variables.get(&name)?.definition.clone()
    }
}
