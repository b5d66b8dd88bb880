clusters 3
group by team
