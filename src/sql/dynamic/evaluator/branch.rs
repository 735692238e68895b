//! What the conditions on the way to a statement leave of the variables' values.

use super::{Evaluator, PARSING_COST};
use crate::sql::{
    Cursor, Ident, Value,
    dynamic::{
        condition::{Condition, Subject},
        fragment::{self, words},
        row::Row,
        value::Text,
        variable::Variable,
    },
    lex::Name,
};
use std::collections::BTreeMap;

/// A condition's later names are not narrowed.
const MAX_SUBJECTS: usize = 16;
/// With more variables, a condition narrows only those that it names.
const MAX_FOLLOWERS: usize = 64;

impl Evaluator<'_, '_> {
    /// Narrows the variables for the current arm, whose condition is at `c`, and for later arms.
    /// With the `operand` of a simple CASE, `c` is at a list of values.
    pub(in crate::sql) fn assume(&mut self, operand: Option<Cursor>, c: Cursor) {
        let parts = match operand.filter(|operand| !operand.done()) {
            Some(operand) => &[words("("), operand, words(") in ("), c, words(")")][..],
            None => &[c],
        };
        let Some(condition) = self.condition(parts) else {
            return;
        };
        let (holds, fails) = (condition.cuts(true), condition.cuts(false));
        self.variables().cut_arm(holds, fails);
        for (name, row) in self.narrowed(&condition, false) {
            self.variables().narrow_otherwise(name, row);
        }
        for (name, row) in self.narrowed(&condition, true) {
            self.variables().narrow(name, Some(row));
        }
    }

    /// Follows a CONTINUE, EXIT or RETURN, with the condition after its WHEN.
    pub(in crate::sql) fn jump(&mut self, when: Option<Cursor>) {
        let Some(c) = when else {
            return self.variables().jump();
        };
        self.require(c, false);
    }

    pub(in crate::sql) fn raise(&mut self) {
        self.variables().raise();
    }

    /// The rest of the current arm or block runs only if the condition at `c` has this outcome.
    pub(in crate::sql) fn require(&mut self, c: Cursor, outcome: bool) {
        if let Some(condition) = self.condition(&[c]) {
            for (name, row) in self.narrowed(&condition, outcome) {
                self.variables().narrow(name, Some(row));
            }
        }
    }

    fn condition(&mut self, parts: &[Cursor]) -> Option<Condition> {
        let length: usize = parts.iter().map(|part| part.remaining().len()).sum();
        if self.memory.names.is_static || !self.spend(PARSING_COST * length) {
            return None;
        }
        Condition::new(self, &fragment::expression(parts)?)
    }

    /// The variables that can hold less if a condition has this outcome.
    fn narrowed(&mut self, condition: &Condition, outcome: bool) -> BTreeMap<Ident, Row> {
        let mut rows = BTreeMap::new();
        for subject in &condition.subjects {
            let Some(cut) = condition.cut(subject, outcome) else {
                continue;
            };
            let name = subject.name.schema.unwrap_or(subject.name.name);
            let variables = &self.memory.names.variables;
            if let Some(row) = rows.get(&name).or(variables.get(&name).map(Variable::row))
                && self.memory.work.spend(row.size() / 8)
            {
                let mut row = row.clone();
                if subject.is_element {
                    row = Row::from(row.first()).given([&cut]);
                } else {
                    cut.narrow(&mut row);
                }
                rows.insert(name, row);
            }
            // A subscript may have moved on since others were built from its element.
            if subject.is_element || variables.all().len() > MAX_FOLLOWERS {
                continue;
            }
            for (other, variable) in variables.all() {
                if *other == name || variable.is_cursor {
                    continue;
                }
                let row = rows.get(other).unwrap_or(variable.row());
                let comparisons = row.count_texts() * subject.value.texts.len();
                if self.memory.work.spend(comparisons / 16)
                    && let Some(row) = cut.narrowed_other(row)
                {
                    rows.insert(*other, row);
                }
            }
        }
        rows
    }

    /// Notes a name that a condition holds, and marks its texts.
    pub(super) fn subject(&mut self, name: &Name, mut value: Value) -> Value {
        // Only two turns are followed, and later ones may give other texts.
        let names = &self.memory.names;
        let may_vary = |text: &Text| text.may_be_of(|list| names.variables.is_turning(list));
        if names.lacks_turns || value.texts.iter().any(may_vary) {
            if value.is_array {
                return Value::unknown();
            }
            value.texts.extend(Value::unknown().texts);
        }
        let list = self.new_list();
        let variable = self
            .memory
            .names
            .variables
            .get(&name.schema.unwrap_or(name.name));
        let own_lists = match variable.filter(|_| self.is_variable(name)) {
            Some(variable) => variable.own_lists.clone(),
            None => 0..list,
        };
        let Some(subjects) = self.subjects.as_mut().filter(|_| !value.is_array) else {
            return value;
        };
        let is_same = |it: &&Subject| (it.name.schema, it.name.name) == (name.schema, name.name);
        if let Some(subject) = subjects.iter().filter(|it| !it.is_element).find(is_same) {
            return subject.value.clone();
        }
        if subjects.len() < MAX_SUBJECTS {
            value.mark_rows(list);
            subjects.push(Subject {
                name: *name,
                value: value.clone(),
                own_lists,
                is_element: false,
            });
        }
        value
    }

    /// `array[counter]`, whose places are the rows of `list`. A condition on it narrows the counter
    /// to some of those rows.
    pub(in crate::sql::dynamic) fn counted_element(
        &mut self,
        array: Value,
        counter: &Name,
        list: usize,
    ) -> Value {
        let mut element = array.parallel_element(list, self.watchlist());
        let variables = &self.memory.names.variables;
        let variable = variables
            .get(&counter.name)
            .filter(|_| counter.schema.is_none());
        let Some(places) = variable.map(|it| it.row().first()) else {
            return element;
        };
        let is_reached = |text: &Text| places.texts.iter().any(|it| it.can_meet(text));
        if self.spend(places.texts.len() * element.texts.len())
            && element.texts.iter().any(is_reached)
        {
            element.texts.retain(is_reached);
        }
        if let Some(subjects) = self.subjects.as_mut().filter(|it| it.len() < MAX_SUBJECTS) {
            subjects.push(Subject {
                name: *counter,
                value: element.clone(),
                own_lists: list..list.saturating_add(1),
                is_element: true,
            });
        }
        element
    }

    /// Runs `read` on a condition, and gives the columns and variables that it names. A condition
    /// inside another is not read.
    pub(in crate::sql::dynamic) fn noting_subjects<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> T,
    ) -> Option<(T, Vec<Subject>)> {
        if self.in_condition() {
            return None;
        }
        self.subjects = Some(Vec::new());
        let result = read(self);
        Some((result, self.subjects.take()?))
    }

    pub(in crate::sql::dynamic) fn in_condition(&self) -> bool {
        self.subjects.is_some()
    }
}
