//! `FOR SYSTEM_TIME AS OF` in processing time.

use std::rc::Rc;

use super::Binder;
use super::relation::Relation;
use crate::catalog::Table;
use crate::connectors::LookupTable;
use crate::error::{Checked, Place};
use crate::expr::{ColumnId, Expr};
use crate::plan::{Candidates, Lookup, Op, Step};
use crate::types::Type;

pub(super) struct LookedUp {
    pub source: LookupTable,
    pub table: Rc<Table>,
    /// Its physical ones.
    pub columns: Vec<ColumnId>,
}

impl Binder<'_> {
    /// The step that joins `left` to the table's rows. If another system has those, an operator before it asks for them.
    pub(super) fn lookup_step(
        &mut self,
        left: &mut Relation,
        LookedUp { source, table, columns }: LookedUp,
        conditions: Vec<Expr>,
        is_outer: bool,
        place: Place,
    ) -> Checked<Step> {
        let key_of = |condition: &Expr| {
            let operands = condition.as_call("=")?;
            let own = |side: usize| columns.iter().position(|it| Some(*it) == operands[side].as_column());
            let (side, index) = (0..2).find_map(|side| Some((side, own(side)?)))?;
            let (own, other) = (&operands[side], &operands[1 - side]);
            let are_alike = own.ty.is_integer() && other.ty.is_integer()
                || own.ty.is_text() && other.ty.is_text()
                || own.ty.without_lengths() == other.ty.without_lengths();
            (are_alike && !other.is_volatile() && other.columns().iter().all(|it| !columns.contains(it)))
                .then(|| (index, other.clone()))
        };
        let keys = Vec::from_iter(conditions.iter().filter_map(key_of));
        if keys.is_empty() {
            return place
                .refuse("a lookup needs a condition `=` on a column of the table, with a value of its type");
        }
        let candidates = match source {
            LookupTable::File(file) => Candidates::InFile(file, keys),
            LookupTable::Remote(remote) => {
                let fields = Vec::from_iter(table.physical().map(|(name, ty)| (name.to_owned(), ty.clone())));
                let is_given = |name: &String| keys.iter().any(|(index, _)| fields[*index].0 == *name);
                let is_unique =
                    !table.primary_key.is_empty() && table.primary_key.iter().all(|it| is_given(&it.text));
                let keys = Vec::from_iter(keys.iter().map(|(index, key)| (*index, self.compute(left, key))));
                let by = self.plan.list(&Vec::from_iter(keys.iter().map(|it| it.1)));
                let found = self.plan.add_column(
                    Type::array(Type::Row(fields.into())),
                    format!("{} by {by}", table.name.text),
                );
                left.node = self.add(Op::Lookup(Lookup { table: remote, keys, found }), vec![left.node]);
                Candidates::Found(self.plan.reference(found), is_unique)
            }
        };
        Ok(Step::Lookup { candidates, columns, condition: Expr::all(conditions), is_outer })
    }
}
